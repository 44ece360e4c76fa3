//go:build !linux

package lab

import "syscall"

// The lab runs only on Linux. These let the linters read it elsewhere.

func childAttributes(bool) *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func descendants(int) []int { return nil }
