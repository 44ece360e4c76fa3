package migrate

import (
	"context"
	"time"

	"github.com/certwright/certwright/internal/podsecurity/kube"
)

const serverTimeout = 10 * time.Second

// onEveryServer asks through the kubeconfig's address, each time on a new connection,
// and then each server that the user named, for as long as ask wants more.
func (m *migration) onEveryServer(ask func(*kube.Client) (more bool, err error)) error {
	for range connections {
		m.client.Reconnect()
		if more, err := ask(m.client); !more || err != nil {
			return err
		}
	}
	for _, server := range m.request.APIServers {
		c, err := m.reach(server)
		if err != nil {
			m.Warn("API server %s was not probed by itself: %v", server, err)
			continue
		}
		if more, err := ask(c); !more || err != nil {
			return err
		}
	}
	return nil
}

func (m *migration) reach(server string) (*kube.Client, error) {
	c, err := m.client.At(server)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(m, serverTimeout)
	defer cancel()
	_, _, err = c.Version(ctx)
	return c, err
}
