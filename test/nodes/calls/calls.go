// Package calls is how the lab's clients, in pods and outside, record their calls to the API.
package calls

import (
	"fmt"
	"time"
)

const (
	// Folder and File are where a node keeps its pods' calls, one JSON object on each line.
	Folder, File = "/var/log/calls", "calls.json"
	// Timeout is how long a client waits for an answer.
	Timeout = 10 * time.Second
)

// A Call is one request and, if that failed, one more a second later.
type Call struct {
	Client            string
	Began             time.Time
	Error, RetryError string `json:",omitempty"`
}

// Make makes a call.
func Make(client string, request func() error) Call {
	call := Call{Client: client, Began: time.Now()}
	if err := request(); err != nil {
		call.Error = err.Error()
		time.Sleep(time.Second)
		if err := request(); err != nil {
			call.RetryError = err.Error()
		}
	}
	return call
}

func (c Call) String() string {
	text := fmt.Sprintf("%s %s: %s", c.Began.UTC().Format("15:04:05.0"), c.Client, c.Error)
	if c.RetryError != "" {
		text += "; and again: " + c.RetryError
	}
	return text
}
