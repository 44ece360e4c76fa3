package plugin

import (
	"context"
	"encoding/json"

	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/internal/controller/deploy"
	"github.com/certwright/certwright/internal/controller/inventory"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/controller/transport/playbook"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/shown"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/modules/certdeploy"
)

// A task takes the place of an operation, for a module that must call more hosts than its own.
// The request's inventory then has only those.
type task struct {
	// Host and Args are cert_deploy's member and options. Foreseen and Notifies are deploy.Task's.
	Host     string          `json:"host"`
	Args     string          `json:"args"`
	Foreseen []change.Change `json:"foreseen"`
	Notifies bool            `json:"notifies"`
	// Question is cluster_ca's, in place of those.
	Question *wire.Question `json:"question"`
}

// do returns the task's result, as a module would print it.
func (t *task) do(ctx context.Context, p *playbook.Conn, req *request) json.RawMessage {
	inv := &inventory.Inventory{Hosts: req.Hosts}
	routes, err := playbook.NewRouter(inv, p, req.Forks)
	if err != nil {
		return ansible.Failure(err.Error())
	}
	defer routes.Close()
	job := &deploy.Task{Job: &site.Job{Inventory: inv, Transport: routes}, Host: t.Host, Foreseen: t.Foreseen, Notifies: t.Notifies}
	if t.Question != nil {
		if err := job.AllBare(ctx, t.Question); err != nil {
			return ansible.Failure(err.Error())
		}
		return json.RawMessage("{}")
	}
	result, _ := certdeploy.Module.Run(deploy.WithTask(ctx, job), []byte(t.Args))
	if job.Lost != nil {
		result, _ = json.Marshal(map[string]any{"changed": false, "unreachable": true, "msg": shown.Text(job.Lost.Error())}) // These always encode.
	}
	return result
}
