package labcmd

import (
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func runLab(t *testing.T, args string) (string, error) {
	t.Helper()
	var out strings.Builder
	cmd := Commands()[0]
	cmd.SetArgs(strings.Fields(args))
	cmd.SetOut(&out)
	cmd.SilenceErrors, cmd.SilenceUsage = true, true
	err := cmd.Execute()
	return out.String(), err
}

func TestBadArguments(t *testing.T) {
	t.Setenv("SLIPWAY_HOME", t.TempDir())
	for args, want := range map[string]string{
		"up many": "not a number", "up 0": "1 to 240", "up --rate fast": "1gbit", "up -o xml": "only format is json",
		"stop x": "not a host", "ssh 1": "not up", "exec -- true": "not up", "status --name a/b": "cannot name a lab", "nosuch": "unknown command",
	} {
		if _, err := runLab(t, args); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("lab %s gave %v; want %q", args, err, want)
		}
	}
}

func TestUpStopStatusDown(t *testing.T) {
	if _, err := exec.LookPath("runc"); err != nil || os.Geteuid() != 0 {
		t.Skip("a lab needs root and runc")
	}
	t.Setenv("SLIPWAY_HOME", t.TempDir())
	t.Setenv("SLIPWAY_LAB", "named")
	lab := func(args string) string {
		out, err := runLab(t, args)
		if err != nil {
			t.Fatalf("lab %s: %v", args, err)
		}
		return out
	}
	defer lab("down")
	lab("up 1")
	lab("stop node1")
	var s status
	if err := json.Unmarshal([]byte(lab("status --name named -o json")), &s); err != nil || len(s.Hosts) != 1 || s.Hosts[0].Running {
		t.Errorf("status is %+v, %v", s, err)
	}
	if table := lab("up"); !strings.Contains(table, "node1  10.77.0.11  fd77::11  running") || strings.Contains(table, "node2") {
		t.Errorf("up without a number should boot the one host:\n%s", table)
	}
}
