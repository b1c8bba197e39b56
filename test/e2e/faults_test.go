package e2e

import (
	"context"
	"os"
	"strings"
	"testing"

	"slipway/pkg/lab"
)

// moment is the start of a step on a host.
type moment struct {
	host  int
	title string
}

// moments has one step of each kind in a create.
func moments() []moment {
	return []moment{
		{2, "claim the host"},
		{1, "send the rootfs"},
		{1, "run the hook init"},
		{2, "run the hook init"},
		{1, "issue certificates"},
		{1, "wait for the API server"},
		{1, "store the configuration in the cluster"},
		{2, "join the cluster"},
		{2, "make the install durable"},
		{1, "bash install.sh"},
		{1, "bash wait.sh"},
	}
}

func (s *site) create(images ...string) []string {
	return append(append([]string{"run", kubernetes, router}, images...), "-e", "NODES=3", "--masters", s.addresses(1), "--nodes", s.addresses(2, 3))
}

// interrupt runs a command until a host begins a step, does fault, and kills the command.
func (s *site) interrupt(args []string, host int, title string, fault func()) {
	s.Helper()
	command, output := s.start(args...)
	begun := func(line string) bool {
		return strings.Contains(line, s.addresses(host)+" ") && strings.HasSuffix(line, title+"\n")
	}
	s.awaitLine(output, title, begun)
	fault()
	s.must(command.Process.Kill())
	s.contains(command.Wait().Error(), "killed")
}

// TestCreateSurvivesBeingKilled kills one create again and again, each time at a later step.
func TestCreateSurvivesBeingKilled(t *testing.T) {
	long(t)
	s := newSite(t, 3, lab.Options{})
	args := s.create(s.probe())
	for _, moment := range moments() {
		// A worker's hooks run while the master's do, and have begun by now.
		if moment.host == 2 && moment.title == "run the hook init" {
			continue
		}
		s.interrupt(args, moment.host, moment.title, func() {})
	}
	s.slipway(args...)
	s.slipway("status")
}

// TestCreateSurvivesPowerCuts cuts the power of the host that is at work, at each kind of step in turn.
func TestCreateSurvivesPowerCuts(t *testing.T) {
	long(t)
	s := newSite(t, 3, lab.Options{})
	args := s.create(s.probe())
	for _, moment := range moments() {
		s.interrupt(args, moment.host, moment.title, func() { s.must(s.lab.Stop(s.Context(), moment.host)) })
		s.must(s.lab.Start(s.Context(), moment.host))
	}
	s.slipway(args...)
	s.finishLine(3)
	s.slipway("status")
}

func TestFaultsWithinARun(t *testing.T) {
	long(t)
	s := newSite(t, 3, lab.Options{})
	before := s.picture(3)
	args := s.create()

	s.step("reset works on half-installed hosts, twice", func(s *site) {
		command, output := s.start(args...)
		s.awaitOutput(output, s.addresses(3)+" run the hook init")
		s.must(command.Process.Signal(os.Interrupt))
		s.contains(command.Wait().Error(), "exit status 1")
		s.contains(output.String(), "run the same command again")
		s.slipway("reset", "--force")
		s.slipway("reset", "--force")
		s.asBefore(3, before)
	})
	s.step("a lost link heals, and a worker with a full disk stops no other", func(s *site) {
		s.on(3, "mkdir -p /etc/containerd && mount -t tmpfs -o size=4k tmpfs /etc/containerd && head -c 4096 /dev/zero >/etc/containerd/ballast")
		command, output := s.start(args...)
		s.awaitOutput(output, s.addresses(2)+" send the rootfs")
		s.must(s.lab.Unplug(s.Context(), 2))
		s.awaitOutput(output, s.addresses(1)+" start the controllers")
		s.must(s.lab.Plug(s.Context(), 2))
		s.contains(command.Wait().Error(), "exit status 1")
		_, failure, _ := strings.Cut(output.String(), "\nslipway: ")
		s.contains(failure, s.addresses(3), "No space left")
		s.lacks(failure, s.addresses(2))
		s.prints(1, "kubectl get nodes -o name | xargs", "node/node1 node/node2")
	})
	s.step("the same command finishes the job, and sends nothing again", func(s *site) {
		s.on(3, "umount /etc/containerd")
		was, err := s.lab.BytesSent()
		s.must(err)
		output := s.slipway(args...)
		s.lacks(output, s.addresses(2)+" run the hook", s.addresses(2)+" join")
		if now, err := s.lab.BytesSent(); err != nil || now-was > 5<<20 {
			s.Fatalf("%d bytes were sent (%v)", now-was, err)
		}
		s.finishLine(3)
	})
	s.step("a failed command is not recorded as done, and its repeat starts at it", func(s *site) {
		app := s.build("halting", map[string]string{
			"Kubefile": "FROM scratch\n" + `CMD ["kubectl create configmap once", "test -e /tmp/mended", "false", "touch /tmp/ended"]`,
		})
		s.refuses([]string{"run", app}, "test -e /tmp/mended", "status 1")
		s.contains(s.exits(2, "status"), "unfinished")
		s.on(1, "touch /tmp/mended")
		s.refuses([]string{"run", app}, "halting: false")
		s.on(1, "test ! -e /tmp/ended")
		s.slipway("run", app, "--skip-failed")
		s.on(1, "test -e /tmp/ended")
	})
	s.step("an unhealthy workload is named with its pods' events", func(s *site) {
		app := s.build("unhealthy", map[string]string{"Kubefile": "FROM scratch\n" + `CMD ["kubectl create deployment sick --image=absent.example/sick:1"]`})
		s.refuses([]string{"run", app, "--timeout", "10s"}, "deployments.apps default/sick has 0 of 1", "absent.example/sick:1")
		s.slipway("uninstall", app, "--force")
	})
	s.step("a workload that is declared and then goes missing is named", func(s *site) {
		app := s.build("vanishing", map[string]string{
			"Kubefile":           "FROM scratch\nCOPY . .\n" + `CMD ["kubectl apply -f manifests", "env -u KUBECONFIG kubectl delete deployment steady"]`,
			"manifests/all.yaml": served,
		})
		s.refuses([]string{"run", app}, "deployments.apps default/steady is missing")
		s.slipway("uninstall", app, "--force")
	})
	s.step("adding a worker visits no other worker, and deleting one keeps to disruption budgets", func(s *site) {
		s.on(1, `kubectl create deployment guarded --image=busybox:1 -- sleep 1000
			kubectl patch deployment guarded -p '{"spec":{"template":{"spec":{"nodeSelector":{"kubernetes.io/hostname":"node3"},"terminationGracePeriodSeconds":0}}}}'
			kubectl rollout status deployment guarded; kubectl create poddisruptionbudget guarded --selector=app=guarded --min-available=1`)
		s.refuses([]string{"delete", "--nodes", s.addresses(3), "--force", "--timeout", "5s"}, "disruption budget")
		s.on(1, "kubectl delete poddisruptionbudget guarded")
		s.slipway("delete", "--nodes", s.addresses(3), "--force")
		s.asBefore(3, strings.Replace(before, "/etc/cron.d 755\n", "/etc/containerd 755\n/etc/cron.d 755\n", 1))
		const logins = "journalctl -u ssh | grep -c Accepted"
		was := s.on(2, logins)
		s.slipway("add", "--nodes", s.addresses(3))
		s.prints(2, logins, was)
	})
	s.step("every host comes back by itself after a power cut", func(s *site) {
		for _, change := range []func(*lab.Lab, context.Context, int) error{(*lab.Lab).Stop, (*lab.Lab).Start} {
			for host := 3; host >= 1; host-- {
				s.must(change(s.lab, s.Context(), host))
			}
		}
		s.eventually(2, "curl -skf https://apiserver.cluster.local:6443/readyz")
		s.on(1, "kubectl delete deployment guarded")
		s.finishLine(3)
	})
}
