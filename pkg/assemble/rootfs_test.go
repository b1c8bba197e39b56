package assemble

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"slipway/internal/expect"
	"slipway/pkg/tree"
)

const scripts = "../../rootfs/scripts"

// The hooks as a whole need a host with systemd, and are left to the end-to-end tests.
// These run their ledger on a folder, $host.
const changes = `
put_programs "$host/usr/bin" "$image"/bin/*
put_text 600 secret "$host/etc/new 100%/deep/config"
put_file 644 "$image/bin/tool" "$host/etc/link"
put_link elsewhere "$host/etc/old"
own_data "$host/data" "$host/var/lib/data"
mkdir -p "$host/data/ours" "$host/var/lib/data/ours"
`

// interruption ends the script before its $stop-th command that changes a file.
const interruption = `
for program in cp install ln mkdir mv rm rmdir; do
  eval "$program() { ((--stop)) || exit 77; command $program \"\$@\"; }"
done
`

type ledgerHost struct{ host, image, state string }

func newLedgerHost(t *testing.T) ledgerHost {
	h := ledgerHost{t.TempDir(), t.TempDir(), t.TempDir()}
	for _, name := range []string{"usr/bin/tool", "etc/old", "data/theirs", "data/.hidden"} {
		writeFile(t, filepath.Join(h.host, name), "the host's "+name)
	}
	expect.OK(t, os.Symlink("old", filepath.Join(h.host, "etc/link")))
	writeFile(t, filepath.Join(h.image, "bin/tool"), "ours")
	writeFile(t, filepath.Join(h.image, "bin/other"), "ours too")
	return h
}

// run says whether the script reached its end.
func (h ledgerHost) run(t *testing.T, script string, wrapper ...string) bool {
	t.Helper()
	argv := append(wrapper, "bash", "-c", `source ./common.sh; open_ledger "$state/ledger"`+"\n"+script) //nolint:gocritic // a new list
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = scripts, append(os.Environ(), "host="+h.host, "image="+h.image, "state="+h.state)
	out, err := cmd.CombinedOutput()
	if exit := new(exec.ExitError); errors.As(err, &exit) && exit.ExitCode() == 77 {
		return false
	}
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return true
}

func (h ledgerHost) files(t *testing.T) tree.Tree {
	files, err := tree.Scan(h.host)
	expect.OK(t, err)
	return files
}

func TestTheLedgerUndoesAnyPartOfAnInstall(t *testing.T) {
	h := newLedgerHost(t)
	before := h.files(t)
	for stop, finished := 1, false; !finished; stop++ {
		finished = h.run(t, "stop="+strconv.Itoa(stop)+interruption+changes+changes+"undo_files")
		h.run(t, "undo_files; undo_files; close_ledger")
		if after := h.files(t); !reflect.DeepEqual(after, before) {
			t.Fatalf("stopped before command %d, and undone, the host has\n%v\nnot\n%v", stop, after, before)
		}
	}
}

func TestOnlyAChangedFileRestartsAUnit(t *testing.T) {
	h := newLedgerHost(t)
	restarts := func() bool {
		h.run(t, "affects=unit"+changes)
		return os.Remove(filepath.Join(h.state, "ledger/stale/unit")) == nil
	}
	if first, second := restarts(), restarts(); !first || second {
		t.Errorf("the first install restarts: %v; the second: %v", first, second)
	}
	expect.OK(t, os.Remove(filepath.Join(h.image, "bin/other")))
	writeFile(t, filepath.Join(h.image, "bin/other"), "upgraded")
	if !restarts() || content(t, h.files(t), "usr/bin/other") != "upgraded" {
		t.Error("a changed program was passed over")
	}
}

func TestUndoingStopsAtAMountPoint(t *testing.T) {
	unshare := []string{"unshare", "--map-root-user", "--mount"}
	if err := exec.Command(unshare[0], unshare[1], unshare[2], "true").Run(); err != nil {
		t.Skip("cannot make a mount namespace:", err)
	}
	h := newLedgerHost(t)
	h.run(t, changes+`
mkdir "$host/data/ours/a 1" "$host/data/ours/junk"
mount --bind "$image/bin" "$host/data/ours/a 1"
undo_files`, unshare...)
	if _, err := os.Stat(filepath.Join(h.image, "bin/tool")); err != nil {
		t.Error("the mounted folder was emptied")
	}
	if _, ok := h.files(t).Find("data/ours/junk"); ok {
		t.Error("what lay beside the mount point was left")
	}
}

func TestScriptsPassShellcheck(t *testing.T) {
	if _, err := exec.LookPath("shellcheck"); err != nil {
		t.Skip("shellcheck is not installed")
	}
	// Each hook sources every other script.
	cmd := exec.Command("shellcheck", strings.Fields(`--external-sources --check-sourced check.sh upgrade.sh
		../../images/packages/scripts/conntrack ../../images/packages/scripts/iptables-select ../../applications/kube-router/install.sh`)...)
	cmd.Dir = scripts
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}
