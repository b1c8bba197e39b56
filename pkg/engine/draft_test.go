package engine

import (
	"fmt"
	"strings"
	"testing"

	"slipway/pkg/clusterfile"
	"slipway/pkg/ssh"
	"slipway/pkg/state"
)

func hosts(role string, addresses ...string) []clusterfile.Host {
	var all []clusterfile.Host
	for _, address := range addresses {
		all = append(all, clusterfile.Host{Address: address, Roles: []string{role}})
	}
	return all
}

// fromFile is a draft of a cluster that a Clusterfile made, with one master and one worker.
func fromFile(t *testing.T) *Draft {
	t.Helper()
	current, err := state.New()
	if err != nil {
		t.Fatal(err)
	}
	current.Spec = clusterfile.Cluster{
		Name: "default", SSH: ssh.Login{Port: 2222, Passwd: "saved"},
		Hosts: append(hosts("master", "m"), hosts("node", "w")...), Images: []clusterfile.Image{{Ref: "k:v1"}, {Ref: "filed:v1"}},
	}
	current.Hosts = []*state.Host{{Address: "m", Master: true}, {Address: "w"}}
	d, err := (&Session{State: current}).Draft()
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func outline(spec *clusterfile.Cluster) string {
	var words []string
	for _, host := range spec.Hosts {
		words = append(words, fmt.Sprint(host.Address, ":", spec.Login(host).Port))
	}
	for _, image := range spec.Images {
		words = append(words, image.Ref)
	}
	return strings.Join(words, " ")
}

func TestApplyRemovesWhatTheFileDroppedAndKeepsWhatWasAdded(t *testing.T) {
	d := fromFile(t)
	d.AddImages([]clusterfile.Image{{Ref: "docker.io/library/filed:v2"}, {Ref: "ran:v1"}, {Ref: "taken:v1"}})
	if err := d.AddHosts(hosts("node", "added")); err != nil {
		t.Fatal(err)
	}
	file := func(refs ...string) *clusterfile.Cluster {
		spec := &clusterfile.Cluster{Hosts: hosts("master", "m"), SSH: ssh.Login{Port: 22}}
		for _, ref := range refs {
			spec.Images = append(spec.Images, clusterfile.Image{Ref: ref})
		}
		return spec
	}
	if d.Apply(file("k:v1", "taken:v2")); outline(d.Spec) != "m:22 added:2222 k:v1 taken:v2 ran:v1" {
		t.Errorf("the spec is %s", outline(d.Spec))
	}
	if d.Apply(file("k:v1")); outline(d.Spec) != "m:22 added:2222 k:v1 ran:v1" {
		t.Errorf("once the file has dropped what it took over, the spec is %s", outline(d.Spec))
	}
}

func TestSelectorsAreHonouredOrRefused(t *testing.T) {
	for want, edit := range map[string]func(*Draft) error{
		"slipway delete":    func(d *Draft) error { return d.Reset(hosts("node", "w")) },
		"last master":       func(d *Draft) error { return d.DeleteHosts(hosts("master", "m")) },
		"is a master":       func(d *Draft) error { return d.DeleteHosts(hosts("node", "m")) },
		"is not a host":     func(d *Draft) error { return d.DeleteHosts(hosts("node", "typo")) },
		"is a worker":       func(d *Draft) error { return d.AddHosts(hosts("master", "w")) },
		"is not installed":  func(d *Draft) error { return d.Uninstall("typo") },
		"no upgrade to rol": func(d *Draft) error { return d.RollBackUpgrade() },
	} {
		if err := edit(fromFile(t)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestResettingAStrayHostLeavesTheClusterAlone(t *testing.T) {
	d := fromFile(t)
	if err := d.Reset(hosts("node", "stray")); err != nil {
		t.Fatal(err)
	}
	if visited := (&Session{}).concerned(d, true); len(visited) != 1 || visited["stray"].Passwd != "saved" || !d.strays {
		t.Errorf("it would visit %v", visited)
	}
}
