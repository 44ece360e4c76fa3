package direct

import (
	"bytes"
	"context"
	"io"
	"testing"
	"time"

	"github.com/certwright/certwright/internal/sys/launch/frame"
)

func TestAFloodAroundTheAnswerIsDropped(t *testing.T) {
	flood := bytes.Repeat([]byte(`{"event":"login"}`+"\n"), 2000)
	login := func(_ context.Context, _ string, _ io.Reader, stdout, _ io.Writer) error {
		for _, line := range []string{startMark + "\n", `certwright-launch: result {"changed":true}` + "\n", ""} {
			for range 100 {
				_, _ = stdout.Write(flood)
			}
			_, _ = io.WriteString(stdout, line)
		}
		return nil
	}
	stdout, stderr, err := (&target{shell: "/bin/sh", callTimeout: time.Hour}).exec(t.Context(), login, time.Hour, "true", nil)
	if result, _, _ := frame.Parse(stdout, stderr); err != nil || string(result) != `{"changed":true}` || cap(stdout) > len(flood) {
		t.Errorf("got %s and %v, with %d bytes kept", result, err, cap(stdout))
	}
}
