//go:build !linux

package disk

import (
	"errors"
	"os"
)

func syncFileSystems([]string) error { return errors.ErrUnsupported }

func copyLabels(string, *os.File) error { return nil }

func holder(*os.File) string { return unknownHolder }
