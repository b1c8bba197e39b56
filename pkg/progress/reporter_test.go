package progress

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"slipway/pkg/graph"
)

func TestTheLogHasEverythingAndNobodyHasSecrets(t *testing.T) {
	var screen strings.Builder
	r := New(&screen, false)
	r.Hide([]string{"hunter2"})
	step := graph.Step{ID: "a", Host: "host", Title: "log in with hunter2"}
	path, err := r.Begin(t.TempDir(), "default", []graph.Step{step})
	if err != nil {
		t.Fatal(err)
	}
	r.Started(step)
	output := r.Output(step, false)
	fmt.Fprint(output, "detail hun")
	fmt.Fprint(output, "ter2")
	output.Close()
	r.Ended(graph.Result{Step: step, Err: errors.New("hunter2 is wrong")})
	r.End()

	log, err := os.ReadFile(path)
	if err != nil || !strings.Contains(string(log), "detail") || !strings.Contains(string(log), "is wrong") || strings.Contains(string(log), "hunter2") {
		t.Errorf("the log is (%v):\n%s", err, log)
	}
	if text := screen.String(); !strings.Contains(text, "failed") || strings.Contains(text, "detail") || strings.ContainsAny(text, "\x1b") || strings.Contains(text, "hunter2") {
		t.Errorf("the screen has:\n%s", text)
	}
}

func TestALiveLineKeepsItsBytesWithinTheWidth(t *testing.T) {
	sending := &running{Step: graph.Step{Title: strings.Repeat("send ", 30)}, since: time.Now(), done: 50e6, total: 200e6}
	_, text := (&row{host: "fd77::11", steps: 20, running: []*running{sending}}).text(10, 79)
	if len(text) > 79 || !strings.Contains(text, "50MB of 200MB") {
		t.Errorf("the line is %q", text)
	}
}
