package migrate

import (
	"context"
	"time"
)

const serverTimeout = 10 * time.Second

// onEveryServer asks through the kubeconfig's address, each time on a new connection,
// and then each server that the user named, for as long as ask wants more.
func (m *migration) onEveryServer(ask func(*server) (more bool, err error)) error {
	for range connections {
		m.client.Reconnect()
		if more, err := ask(m.client); !more || err != nil {
			return err
		}
	}
	for _, address := range m.request.APIServers {
		c, err := m.reach(address)
		if err != nil {
			m.Warn("API server %s was not probed by itself: %v", address, err)
			continue
		}
		if more, err := ask(c); !more || err != nil {
			return err
		}
	}
	return nil
}

func (m *migration) reach(address string) (*server, error) {
	c, err := m.client.At(address)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(m, serverTimeout)
	defer cancel()
	_, _, err = c.Version(ctx)
	return c, err
}
