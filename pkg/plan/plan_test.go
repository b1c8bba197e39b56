package plan

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"slipway/pkg/contract"
	"slipway/pkg/graph"
	"slipway/pkg/kubeadm"
	"slipway/pkg/node"
	"slipway/pkg/ssh"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func TestGolden(t *testing.T) {
	for name, change := range map[string]func(*testing.T) *world{
		"create": func(t *testing.T) *world { return newWorld(t, 2, 1) },
		"replace-master": func(t *testing.T) *world {
			w := newWorld(t, 3, 1).converge()
			w.switchOff(1)
			w.dropHost(1)
			w.addHost(5, true)
			return w
		},
		"swap-worker": func(t *testing.T) *world {
			w := newWorld(t, 1, 1).converge()
			w.dropHost(2)
			w.addHost(3, false)
			return w
		},
		"upgrade": func(t *testing.T) *world {
			w := newWorld(t, 2, 3).converge()
			w.setImage(rootfsImage("v1.35.0", "amd64"))
			w.Batch = 2
			return w
		},
		"renumber": func(t *testing.T) *world {
			w := newWorld(t, 1, 1).converge()
			for i := 1; i <= 2; i++ {
				host := w.host(i)
				host.Facts.Interfaces, host.Serving, host.Voting = freshHost("", "", addressOf(i+10)).Facts.Interfaces, false, false
				w.Hosts[addressOf(i+10)], w.Spec.Hosts[i-1].Address = host, addressOf(i+10)
				delete(w.Hosts, addressOf(i))
			}
			w.Cluster = nil
			return w
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := change(t)
			got, path := describe(w.plan()), "testdata/"+name+".txt"
			if *update {
				if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			if want, err := os.ReadFile(path); err != nil || got != string(want) {
				t.Errorf("the plan differs from %s (go test -update rewrites it; %v):\n%s", path, err, got)
			}
			if left := w.converge().plan().Changes(); len(left) > 0 {
				t.Errorf("once it has run, %s is still to do", left[0].ID)
			}
		})
	}
}

// waitsFor reports whether step a cannot start before step b has ended.
func waitsFor(p *Plan, a, b graph.ID) bool {
	reached := map[graph.ID]bool{a: true}
	for _, step := range slices.Backward(p.Steps) {
		for _, id := range slices.Concat(step.Needs, step.After) {
			reached[id] = reached[id] || reached[step.ID]
		}
	}
	return reached[b]
}

// However a run fails, and whatever is asked for next, running again ends with nothing left to do.
func TestAnyHistoryConverges(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, rapid.IntRange(1, 3).Draw(t, "masters"), rapid.IntRange(0, 3).Draw(t, "workers"))
		next, minor := 10, 34
		for round := range rapid.IntRange(1, 4).Draw(t, "rounds") {
			for range rapid.IntRange(0, 2).Draw(t, "failed runs") {
				w.play(w.plan(), func(Step) bool { return rapid.IntRange(0, 11).Draw(t, "fails") == 11 })
			}
			p := w.plan()
			checkOneAtATime(t, p)
			w.play(p, func(Step) bool { return false })
			if left := w.plan().Changes(); len(left) > 0 {
				t.Fatalf("%s is still to do after:\n%s", left[0].ID, describe(p))
			}
			if len(w.State.Hosts) != len(w.Spec.Hosts) || len(w.Cluster.Nodes) != len(w.Spec.Hosts) {
				t.Fatalf("%d hosts are wanted, %d recorded and %d nodes", len(w.Spec.Hosts), len(w.State.Hosts), len(w.Cluster.Nodes))
			}
			for _, edit := range rapid.SliceOfNDistinct(rapid.IntRange(0, 5), 1, 3, rapid.ID).Draw(t, "edits") {
				switch next++; edit {
				case 0:
					w.addHost(next, rapid.Bool().Draw(t, "master"))
				case 1:
					if last := len(w.Spec.Hosts) - 1; last > 0 {
						w.Spec.Hosts = slices.Delete(slices.Clone(w.Spec.Hosts), max(last-1, 1), max(last, 2))
					}
				case 2:
					w.setImage(appImage(fmt.Sprint("app:v", round), "one", "two"))
				case 3:
					w.Spec.Env = map[string]string{"ROUND": fmt.Sprint(round)}
				case 4:
					w.Spec.Kubeadm.Kubelet = kubeadm.Object{"maxPods": float64(50 + round)}
				case 5:
					minor++
					w.setImage(rootfsImage(fmt.Sprintf("v1.%d.0", minor), "amd64"))
				}
			}
		}
	})
}

// checkOneAtATime fails if two steps that each take an etcd member away or add one could overlap.
func checkOneAtATime(t *rapid.T, p *Plan) {
	risky := where(p.Steps, func(s Step) bool {
		return slices.Contains([]string{"join etcd", "leave etcd", "restart the control plane"}, s.Title)
	})
	for i := 1; i < len(risky); i++ {
		if !waitsFor(p, risky[i].ID, risky[i-1].ID) {
			t.Fatalf("%s may overlap %s:\n%s", risky[i].ID, risky[i-1].ID, describe(p))
		}
	}
}

func titles(p *Plan) string {
	var all []string
	for _, step := range p.Changes() {
		all = append(all, strings.TrimSpace(step.Host+" "+step.Title))
	}
	return strings.Join(all, "\n")
}

func TestOnlyWhatChangedRunsAgain(t *testing.T) {
	w := newWorld(t, 1, 1)
	w.setImage(appImage("app:v1", "install app"))
	w.converge()
	w.setImage(appImage("app:v2", "install app"))
	if got := titles(w.plan()); !strings.Contains(got, "app:v2: install app") || strings.Contains(got, "net:v1") || strings.Contains(got, addressOf(2)) {
		t.Errorf("the plan is:\n%s", got)
	}
}

func TestAFailedCommandIsWhereTheRepeatStarts(t *testing.T) {
	w := newWorld(t, 1, 0)
	w.setImage(appImage("app:v1", "first", "second", "third"))
	w.play(w.plan(), func(s Step) bool { return strings.HasSuffix(s.Title, "second") })
	if got := titles(w.plan()); strings.Contains(got, "first") || !strings.Contains(got, "second") || !strings.Contains(got, "third") {
		t.Errorf("the plan is:\n%s", got)
	}
}

func TestACleanHookRunsOnlyAfterItsInitHook(t *testing.T) {
	for job, want := range map[string]bool{"check": false, "init": true} {
		host := freshHost("m", "n", addressOf(1))
		host.Facts.Placed["/rootfs"], host.Facts.Journal = "placed", []node.JobEntry{{Name: hookJobs + job, State: node.Failed}}
		host.Undo = &Undo{Rootfs: "/rootfs", Lines: map[contract.Hook]string{contract.Init: "bash clean.sh"}}
		if got := strings.Contains(fmt.Sprint(cleanHooks(host)), "clean.sh"); got != want {
			t.Errorf("after a failed %s, cleaning is %t", job, got)
		}
	}
}

func TestRefusals(t *testing.T) {
	for want, change := range map[string]func(*world){
		"lose its quorum":       func(w *world) { w.switchOff(1); w.dropHost(2) },
		"takes no new member":   func(w *world) { w.switchOff(1); w.addHost(9, true) },
		"upgrade needs every":   func(w *world) { w.switchOff(4); w.setImage(rootfsImage("v1.35.0", "amd64")) },
		"v1.36.0":               func(w *world) { w.setImage(rootfsImage("v1.36.0", "amd64")) },
		"role cannot change":    func(w *world) { w.dropHost(4); w.addHost(4, true) },
		"cannot rename":         func(w *world) { w.Spec.Hosts[3].NodeName = "other" },
		"criData cannot change": func(w *world) { w.Spec.Env = map[string]string{"criData": "/data"} },
		"serviceSubnet": func(w *world) {
			w.Spec.Kubeadm.Cluster = kubeadm.Object{"networking": kubeadm.Object{"serviceSubnet": "10.200.0.0/16"}}
		},
		"give its login": func(w *world) {
			w.Hosts[addressOf(4)] = &Host{Err: &ssh.Error{Fault: ssh.LoginRefused, Err: os.ErrPermission}}
			w.dropHost(4)
		},
		"none of the masters": func(w *world) { w.Spec.Hosts = nil; w.addHost(9, true) },
		"k3s": func(w *world) {
			image := rootfsImage("v1.34.3", "amd64")
			image.Labels["sealos.io.distribution"] = "k3s"
			w.setImage(image)
		},
	} {
		t.Run(want, func(t *testing.T) {
			w := newWorld(t, 3, 1).converge()
			change(w)
			w.refused(want)
		})
	}
}

func TestAnUnfinishedDeleteWaitsForItsOwnCommand(t *testing.T) {
	w := newWorld(t, 1, 1).converge()
	w.dropHost(2)
	w.play(w.plan(), func(s Step) bool { return s.Title == "drain the node" })
	w.setImage(appImage("app:v1", "install"))
	w.Options = Options{NamedImages: []string{"app"}}
	if p := w.plan(); len(p.Losses) > 0 || !strings.Contains(fmt.Sprint(p.Notes), "has not finished leaving") {
		t.Errorf("the plan is:\n%s", describe(p))
	}
}
