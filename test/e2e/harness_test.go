// Package e2e runs the slipway program against real clusters on lab hosts. make test and make test-full set it up.
package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pmezard/go-difflib/difflib"

	"slipway/pkg/await"
	"slipway/pkg/home"
	"slipway/pkg/lab"
)

// The images of make images.
const (
	kubernetes    = "slipway/kubernetes:v1.34.3"
	kubernetes133 = "slipway/kubernetes:v1.33.4"
	kubernetes124 = "slipway/kubernetes:v1.24.3"
	router        = "slipway/kube-router:v2.1.0"
)

// patience bounds every wait of a test.
const patience = 5 * time.Minute

// site is a sealed lab, with an operator's machine that knows nothing yet.
type site struct {
	*testing.T
	lab     *lab.Lab
	program string
	// home is $SLIPWAY_HOME, and env is added to the program's environment.
	home string
	env  []string
}

// long marks a test that only make test-full runs.
func long(t *testing.T) {
	t.Helper()
	if os.Getenv("SLIPWAY_TEST_FULL") == "" {
		t.Skip("a long test: make test-full runs it")
	}
}

func newSite(t *testing.T, hosts int, options lab.Options) *site {
	t.Helper()
	program := os.Getenv("SLIPWAY_TEST_PROGRAM")
	if program == "" || os.Geteuid() != 0 {
		t.Skip("real clusters need root, the program and its images: run make test")
	}
	s := &site{T: t, program: program, home: t.TempDir()}
	var err error
	s.lab, err = lab.Open(home.Dir(s.home), "e2e")
	s.must(err)
	t.Cleanup(func() {
		if t.Failed() && os.Getenv("SLIPWAY_TEST_KEEP") != "" {
			t.Logf("to look around: SLIPWAY_HOME=%s SLIPWAY_LAB=e2e; interrupt the test when done", s.home)
			waitForInterrupt()
		}
		s.must(s.lab.Down(context.Background()))
	})
	_, err = s.lab.Up(t.Context(), hosts, options)
	s.must(err)
	// Tests share compressed files, as an operator's runs do.
	shared, own := filepath.Join(os.TempDir(), "slipway-e2e-cache"), home.Dir(s.home).Cache("packed")
	s.must(errors.Join(os.MkdirAll(shared, 0o700), os.MkdirAll(filepath.Dir(own), 0o700), os.Symlink(shared, own)))
	return s
}

func waitForInterrupt() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	<-ctx.Done()
}

// with is the same site for a subtest.
func (s *site) with(t *testing.T) *site {
	other := *s
	other.T = t
	return &other
}

// step runs a part of a story, and ends the story if that fails.
func (s *site) step(name string, run func(*site)) {
	s.Helper()
	if !s.Run(name, func(t *testing.T) { run(s.with(t)) }) {
		s.FailNow()
	}
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// addresses lists hosts as --masters and --nodes take them.
func (s *site) addresses(hosts ...int) string {
	s.Helper()
	var list []string
	for _, i := range hosts {
		host, err := s.lab.Host(i)
		s.must(err)
		list = append(list, host.Address.String())
	}
	return strings.Join(list, ",")
}

// transcript is what a program has printed so far.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

// start runs slipway on the operator's machine, which reaches nothing but the lab.
func (s *site) start(args ...string) (*exec.Cmd, *transcript) {
	s.Helper()
	command := s.lab.Command(s.Context(), s.program, args...)
	command.Env = append(append(command.Environ(), "SLIPWAY_HOME="+s.home), s.env...)
	output := &transcript{}
	command.Stdout, command.Stderr = output, output
	s.must(command.Start())
	return command, output
}

// exits runs slipway, and returns what it printed if it ends with that status.
func (s *site) exits(status int, args ...string) string {
	s.Helper()
	started := time.Now()
	command, output := s.start(args...)
	err := command.Wait()
	if command.ProcessState.ExitCode() != status {
		s.Fatalf("slipway %s: %v, want exit status %d\n%s", strings.Join(args, " "), err, status, output)
	}
	s.Logf("%5.1fs slipway %.150s", time.Since(started).Seconds(), strings.Join(args, " "))
	return output.String()
}

func (s *site) slipway(args ...string) string {
	s.Helper()
	return s.exits(0, args...)
}

// refuses runs slipway, which must fail saying each of the texts.
func (s *site) refuses(args []string, texts ...string) {
	s.Helper()
	s.contains(s.exits(1, args...), texts...)
}

func (s *site) contains(output string, texts ...string) {
	s.Helper()
	for _, text := range texts {
		if !strings.Contains(output, text) {
			s.Fatalf("%q is not in:\n%s", text, output)
		}
	}
}

func (s *site) lacks(output string, texts ...string) {
	s.Helper()
	for _, text := range texts {
		if strings.Contains(output, text) {
			s.Fatalf("%q is in:\n%s", text, output)
		}
	}
}

// on runs a script as root on a host, and returns what it printed.
func (s *site) on(host int, script string) string {
	s.Helper()
	output, err := s.lab.Exec(s.Context(), host, "export HOME=/root; "+script)
	s.must(err)
	return output
}

// prints checks what a script on a host prints.
func (s *site) prints(host int, script, want string) {
	s.Helper()
	if got := s.on(host, script); got != want {
		s.Fatalf("on host %d, %s\nprinted %q, want %q", host, script, got, want)
	}
}

// eventually waits until a script on a host succeeds.
func (s *site) eventually(host int, script string) {
	s.Helper()
	s.must(await.Success(s.Context(), patience, func(ctx context.Context) error {
		_, err := s.lab.Exec(ctx, host, "export HOME=/root; "+script)
		return err
	}))
}

// awaitOutput waits until a running program has printed a text.
func (s *site) awaitOutput(output *transcript, text string) {
	s.Helper()
	s.awaitLine(output, text, func(line string) bool { return strings.Contains(line, text) })
}

func (s *site) awaitLine(output *transcript, text string, matches func(line string) bool) {
	s.Helper()
	s.must(await.Success(s.Context(), patience, func(context.Context) error {
		printed := output.String()
		switch err := fmt.Errorf("%q is not in:\n%s", text, printed); {
		case slices.ContainsFunc(slices.Collect(strings.Lines(printed)), matches):
			return nil
		case strings.Contains(printed, "\nslipway: ") || strings.HasPrefix(printed, "slipway: ") || strings.Contains(printed, "\nDone: "):
			return await.Final(err)
		default:
			return err
		}
	}))
}

// file writes a file on the operator's machine, and returns its path.
func (s *site) file(name, text string) string {
	s.Helper()
	path := filepath.Join(s.home, "files", name)
	s.must(errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)))
	return path
}

// build makes an image of files, which may use the busybox:1 that Kubernetes's image bundles. It returns its reference.
func (s *site) build(name string, files map[string]string) string {
	s.Helper()
	dir := filepath.Dir(s.file(name+"/.sealignore", "busybox:1\n"))
	for path, text := range files {
		s.file(name+"/"+path, text)
	}
	return s.buildDir(name, dir)
}

func (s *site) buildDir(name, dir string) string {
	s.Helper()
	ref := "e2e/" + name
	s.slipway("build", "-q", "-t", ref, dir)
	return ref
}

// probe is the finish line as an image. It needs the variable NODES.
func (s *site) probe() string { return s.buildDir("probe", "../apps/probe") }

// finishLine checks anew that a pod on each of the nodes fetches a page from a Service by its name.
func (s *site) finishLine(nodes int) {
	s.Helper()
	s.slipway("run", "--force", s.probe(), "-e", fmt.Sprint("NODES=", nodes))
}

// clusterfile writes a Clusterfile. More is further lines of its spec, and may go on to further documents.
func (s *site) clusterfile(masters, workers []int, images []string, more string) string {
	s.Helper()
	quoted := func(hosts []int) string { return `["` + strings.ReplaceAll(s.addresses(hosts...), ",", `", "`) + `"]` }
	text := "apiVersion: apps.sealos.io/v1beta1\nkind: Cluster\nmetadata: {name: default}\nspec:\n"
	text += "  image: [" + strings.Join(images, ", ") + "]\n  hosts:\n    - {ips: " + quoted(masters) + ", roles: [master]}\n"
	if len(workers) > 0 {
		text += "    - {ips: " + quoted(workers) + ", roles: [node]}\n"
	}
	return s.file("Clusterfile", text+more)
}

// forget makes the operator's machine one that has never seen the cluster.
func (s *site) forget() {
	s.Helper()
	s.must(os.RemoveAll(filepath.Join(s.home, "clusters")))
}

// emptyStore is the flags for an image store with nothing in it.
func (s *site) emptyStore() []string {
	return []string{"--root", filepath.Join(s.home, "store"), "--runroot", filepath.Join(s.home, "store-run")}
}

// picture describes a host's files, units, mounts, links and firewall, logs aside.
func (s *site) picture(host int) string {
	s.Helper()
	return s.on(host, `
		find / /var -xdev \( -path /var/log -o -path /tmp -o -path /var/tmp -o -path /var/lib/systemd -o -path /var/lib/sudo \) -prune -o \
			-type d -printf '%p %m\n' -o -printf '%p %m %s %l\n' | sort -u
		find /etc -type f -print0 | sort -z | xargs -0 cksum
		systemctl list-unit-files --no-legend --no-pager | grep -v '\.scope'
		findmnt -rno TARGET | grep -v '^/run/\(user\|credentials\)' | sort
		ip -br link | cut -d' ' -f1; ip route; ip rule
		nft list ruleset`)
}

// asBefore checks that a host is as an earlier picture shows it.
func (s *site) asBefore(host int, before string) {
	s.Helper()
	diff, err := difflib.GetUnifiedDiffString(difflib.UnifiedDiff{A: difflib.SplitLines(before), B: difflib.SplitLines(s.picture(host))})
	if s.must(err); diff != "" {
		s.Fatalf("host %d has changed:\n%s", host, diff)
	}
}
