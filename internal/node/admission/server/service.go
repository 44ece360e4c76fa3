package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/sys/shell"
)

const (
	checkTimeout = 15 * time.Second
	checkPause   = 250 * time.Millisecond
)

// A Service says how to restart this host's API server, and how to see that it is back.
type Service struct {
	RestartCommand string `json:"restart_command" doc:"A shell command. Unset, systemd restarts k3s or RKE2, and the kubelet a static pod."`
	HealthCommand  string `json:"health_command" doc:"A shell command that succeeds if the API server is healthy. Unset, its C(/readyz) is asked."`
	Timeout        string `json:"timeout" default:"5m" doc:"How long the API server may take to come back."`
	API            API    `json:"api" doc:"How to reach this host's API server."`

	timeout time.Duration
}

func (s *Service) check() (err error) {
	if s.timeout, err = pki.ParseDuration(s.Timeout); err != nil {
		return fmt.Errorf("timeout: %w", err)
	}
	if s.timeout > time.Hour {
		return fmt.Errorf("timeout: %s is more than an hour; give it a unit, as in 300s", s.Timeout)
	}
	if s.HealthCommand == "" {
		if _, err := s.API.config(); err != nil {
			return fmt.Errorf("cannot check the API server's health (%w); correct pki_root, or set pki_health_command", err)
		}
	}
	return nil
}

// restart returns once the server is healthy and is not the process that started at the
// given time. A restart command may well return while the old one still answers.
func (s *Service) restart(ctx context.Context, program, started string) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	units := map[string]string{"k3s": "systemctl restart k3s", "rke2": "systemctl restart rke2-server"}
	service := layout.ServiceAPIServer
	if units[program] != "" {
		service = layout.ServiceServer
	}
	if command := cmp.Or(s.RestartCommand, units[program]); command != "" {
		if err := shell.Run(ctx, shell.Line(command), "PKI_SERVICES="+service); err != nil {
			return fmt.Errorf("the restart command failed: %w", err)
		}
	}
	for last := ctx.Err(); ; time.Sleep(checkPause) {
		err := s.healthy(ctx)
		if err == nil && started != "" {
			var now string
			if now, err = s.API.startTime(ctx); now == started {
				err = errors.New("the old process is still running")
			}
		}
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			return fmt.Errorf("after %s: %w", s.Timeout, cmp.Or(last, err))
		}
		last = err
	}
}

func (s *Service) healthy(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	if s.HealthCommand == "" {
		_, err := s.API.get(ctx, "/readyz")
		return err
	}
	if err := shell.Run(ctx, shell.Line(s.HealthCommand)); err != nil {
		return fmt.Errorf("the health command failed: %w", err)
	}
	return nil
}
