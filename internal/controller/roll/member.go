package roll

import (
	"fmt"
	"slices"
	"time"

	"github.com/certwright/certwright/internal/controller/config"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/coerce"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/wire"
)

// A Member is a host for which the layout has files.
type Member struct {
	Name     string
	Want     *layout.Want
	Services []string
	Settings wire.ServiceSettings
	// Selected is set if the run may change it.
	Selected bool
	// Status is from the last look, and nil if that failed, as silence then says.
	Status  *wire.Status
	silence error
}

// Vital reports whether it runs etcd or an API server.
func (m *Member) Vital() bool { return slices.ContainsFunc(m.Services, layout.Vital) }

// Members are in the order of the inventory, with the control plane first.
type Members []*Member

// Where returns those that match.
func (all Members) Where(match func(*Member) bool) Members {
	return slices.DeleteFunc(slices.Clone(all), func(m *Member) bool { return !match(m) })
}

// Names returns their names in the inventory.
func (all Members) Names() []string {
	names := make([]string, len(all))
	for i, m := range all {
		names[i] = m.Name
	}
	return names
}

func readMembers(r *site.Run) (all Members, err error) {
	selected := map[string]bool{}
	for _, name := range r.Targets {
		selected[name] = true
	}
	for _, name := range r.Cluster.Members {
		h, err := r.Cluster.Host(name)
		if err != nil {
			return nil, err
		}
		m := &Member{Name: name, Selected: selected[name], Want: layout.For(h)}
		if len(m.Want.Items) == 0 {
			continue
		}
		v := config.HostVars(r.Inventory.Hosts[name])
		m.Services, m.Settings = m.Want.AllServices(), wire.ServiceSettings{
			RestartCommand: command(v, "pki_restart_command"), HealthCommand: command(v, "pki_health_command"),
			Timeout: v.Timeout("pki_restart_timeout", 10*time.Minute),
		}
		if h.RestartsClient && !r.Cluster.Owns(name, "pki_health_command") {
			m.Settings.HealthCommand = ""
		}
		if v.Err != nil {
			return nil, v.Err
		}
		all = append(all, m)
	}
	return all, nil
}

// command reads a shell command. YAML makes yes-or-no values of the programs true and false.
func command(v *config.Vars, name string) string {
	return config.Read(v, func(raw any) (string, error) {
		if b, ok := raw.(bool); ok {
			return fmt.Sprint(b), nil
		}
		return coerce.String(raw)
	}, name)
}
