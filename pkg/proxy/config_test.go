package proxy

import (
	"os"
	"os/exec"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"slipway/internal/expect"
)

func TestConfigSurvivesItsFile(t *testing.T) {
	path := t.TempDir() + "/proxy.json"
	rapid.Check(t, func(t *rapid.T) {
		want := Config{ConfigVersion, []Route{{
			Listen:   Loopback(rapid.IntRange(1, 65535).Draw(t, "port")),
			Backends: rapid.SliceOfN(rapid.StringMatching(`([a-z]+|\[fd00::[1-9]\]):6443`), 1, 5).Draw(t, "backends"),
			Check:    Check{CheckReadyz, "/" + rapid.String().Draw(t, "ca")},
		}}}
		expect.Value(0, os.WriteFile(path, expect.Value(Config{Routes: want.Routes}.Marshal()), 0o600))
		if got, err := readConfig(path); !reflect.DeepEqual(got, want) {
			t.Fatalf("got %v, %v", got, err)
		}
	})
}

func TestBadConfigs(t *testing.T) {
	good := tcpRoute("127.0.0.1:1", "master:1")
	for complaint, config := range map[string]Config{
		"version is 2":     {2, nil},
		"and a backend":    {1, []Route{tcpRoute("127.0.0.1:1")}},
		"listen address":   {1, []Route{tcpRoute(":1", "master:1")}},
		"missing port":     {1, []Route{tcpRoute("127.0.0.1:1", "master")}},
		"the proxy itself": {1, []Route{tcpRoute("127.0.0.1:1", "127.0.0.1:1")}},
		"twice":            {1, []Route{good, good}},
		"needs a caFile":   {1, []Route{{good.Listen, good.Backends, Check{Kind: CheckReadyz}}}},
		`check is "ping"`:  {1, []Route{{good.Listen, good.Backends, Check{Kind: "ping"}}}},
	} {
		if err := config.validate(); err == nil || !strings.Contains(err.Error(), complaint) {
			t.Errorf("want %q, got %v", complaint, err)
		}
	}
}

func TestUnitKeepsPathsAsText(t *testing.T) {
	dir := t.TempDir()
	helper := dir + "/a b%n$c"
	unit := Unit(helper, "/etc/\"%n\n$HOME")
	if want := `proxy "/etc/\"%%n\n$$HOME"` + "\n"; !strings.Contains(string(unit), want) {
		t.Errorf("%q is missing from:\n%s", want, unit)
	}
	if _, err := exec.LookPath("systemd-analyze"); err != nil {
		t.Skip("checking the unit takes systemd-analyze")
	}
	expect.Value(0, os.WriteFile(helper, nil, 0o700))
	expect.Value(0, os.WriteFile(dir+"/proxy.service", unit, 0o644))
	if out, err := exec.Command("systemd-analyze", "verify", dir+"/proxy.service").CombinedOutput(); err != nil || strings.Contains(string(out), "proxy.service") {
		t.Errorf("%v: %s", err, out)
	}
}
