package proc

import (
	"crypto/rand"
	"os"
	"os/user"
	"strconv"
	"strings"

	"github.com/certwright/certwright/internal/core/cadir"
)

// Caller describes whoever runs this process.
func Caller() cadir.Caller {
	c := cadir.Caller{User: strconv.Itoa(os.Getuid()), Sudoer: os.Getenv("SUDO_USER")}
	if u, err := user.Current(); err == nil {
		c.User = u.Username
	}
	c.Machine, _ = os.Hostname() // The user alone still says something.
	return c
}

// NewRun returns a name for a run.
func NewRun() string { return strings.ToLower(rand.Text()[:12]) }
