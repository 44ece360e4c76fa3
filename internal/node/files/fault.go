package files

import (
	"errors"

	"github.com/certwright/certwright/internal/core/wire"
)

func faultOf(err error) *wire.StateFault {
	if fault, ok := errors.AsType[*wire.StateFault](err); ok {
		return fault
	}
	return &wire.StateFault{Message: err.Error()}
}
