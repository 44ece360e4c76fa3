package config

import (
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/sys/proc"
)

// readOrigin says who runs this and why, for the ledger.
func readOrigin(v *Vars) cadir.Origin {
	caller := proc.Caller()
	caller.Job, caller.Launcher = v.String("awx_job_id", "tower_job_id"), v.String("awx_user_name", "tower_user_name")
	return cadir.Origin{Actor: caller.Actor(), Reason: ReadText(v, cadir.CheckReason, "pki_reason"), Run: proc.NewRun()}
}
