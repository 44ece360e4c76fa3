package host

import "errors"

// A StateFault is what keeps a host's state folder from being used.
type StateFault struct {
	// Path is the file or folder at fault, if it is not this user's rights that are. Damaged is set if it can be set aside.
	Path    string `json:"path,omitempty"`
	Damaged bool   `json:"damaged,omitempty"`
	Message string `json:"message"`
}

func (f *StateFault) Error() string { return f.Message }

func faultOf(err error) *StateFault {
	if fault, ok := errors.AsType[*StateFault](err); ok {
		return fault
	}
	return &StateFault{Message: err.Error()}
}
