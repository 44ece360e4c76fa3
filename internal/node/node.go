// Package node lists the messages that a cluster host answers. The packages below it do the work.
package node

import (
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/node/files"
	"github.com/certwright/certwright/internal/node/service"
)

// Handlers has a row for each message. Those about services, which share a way in, have theirs in package service.
var Handlers = append([]wire.Handler{
	wire.Handle(func(c wire.Call, m *wire.Survey) (*wire.Surveyed, error) { return files.Survey(m, c.Check, c.Now) }),
	wire.Handle(func(c wire.Call, m *wire.Install) (*wire.Installed, error) { return files.Install(m, c.Check, c.Now) }),
	wire.Handle(func(c wire.Call, m *wire.Rollback) (*wire.Installed, error) { return files.Undo(m, c.Check, c.Now) }),
	wire.Handle(func(c wire.Call, m *wire.Audit) (*wire.Audited, error) { return files.Audit(c, m) }),
	wire.Handle(files.Deploy),
	wire.Handle(files.Search),
}, service.Handlers...)
