// Package imports checks that imports point one way.
package imports

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

func TestImportsPointOneWay(t *testing.T) {
	list := exec.Command("go", "list", "-tags", "containers_image_openpgp exclude_graphdriver_btrfs",
		"-f", `{{.ImportPath}} {{join .Deps " "}}`, "slipway/...")
	list.Stderr = t.Output()
	listing, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, rule := range []struct{ why, packages, except, never string }{
		{why: "the helper is sent to every host, and stays small",
			packages: `slipway/cmd/slipway-node`, never: `k8s\.io|sigs\.k8s\.io/(cli-utils|kustomize)|helm\.sh|go\.podman\.io`},
		{why: "the planner is pure",
			packages: `slipway/pkg/plan`, never: `slipway/pkg/(engine|act|fleet|cli|image)`},
		{why: "the command line is the top",
			packages: `slipway`, except: `slipway/(cmd|test|pkg/cli)`, never: `slipway/pkg/cli`},
		{why: "programs hold no test code",
			packages: `slipway/cmd`, never: `slipway/test|slipway/pkg/node/nodetest|pgregory\.net`},
	} {
		packages, except, never := within(rule.packages), within(rule.except), within(rule.never)
		checked := false
		for line := range strings.Lines(string(listing)) {
			names := strings.Fields(line)
			if !packages.MatchString(names[0]) || except.MatchString(names[0]) {
				continue
			}
			checked = true
			for _, dependency := range names[1:] {
				if never.MatchString(dependency) {
					t.Errorf("%s links %s, but %s", names[0], dependency, rule.why)
				}
			}
		}
		if !checked {
			t.Errorf("no package is in %s", rule.packages)
		}
	}
}

// within matches the import paths at or below those that pattern matches.
func within(pattern string) *regexp.Regexp { return regexp.MustCompile(`^(` + pattern + `)(/|$)`) }
