package ssh

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// The tests need users, sudoers and mounts of their own, so they run again in private mount,
// network and process namespaces, over a throw-away copy of /etc. Nothing outlives them.
const sandboxEnv = "SLIPWAY_SSH_TEST_SANDBOX"

func TestMain(m *testing.M) {
	switch {
	case os.Getenv(localEnv) != "":
		runLocalStandIn()
	case sandboxed():
		if out, err := exec.Command("sh", "-ec", furnish).CombinedOutput(); err != nil {
			fmt.Printf("furnishing the sandbox: %v: %s", err, out)
			os.Exit(1)
		}
	case sandboxLacks() == "":
		again := exec.Command("/proc/self/exe", os.Args[1:]...)
		again.Env = append(os.Environ(), sandboxEnv+"=1")
		again.Stdout, again.Stderr = os.Stdout, os.Stderr
		again.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS,
			Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWPID, Pdeathsig: syscall.SIGKILL}
		if err := again.Run(); !errors.Is(err, syscall.EPERM) {
			os.Exit(again.ProcessState.ExitCode())
		}
	}
	os.Exit(m.Run())
}

func sandboxed() bool { return os.Getenv(sandboxEnv) != "" && os.Getpid() == 1 }

const furnish = `
ip link set lo up
mount -t proc proc /proc
for dir in /run /var/lib /var/log /home /root /opt /usr/local/lib; do mount -t tmpfs -o mode=755 tmpfs $dir; done
mkdir /run/sshd /home/.upper /home/.work
mount -t overlay -o lowerdir=/etc,upperdir=/home/.upper,workdir=/home/.work overlay /etc
for service in sshd sudo; do
  printf 'auth required pam_unix.so nodelay\naccount required pam_unix.so\nsession required pam_permit.so\n' >/etc/pam.d/$service
done
echo "127.0.0.1 localhost $(uname -n)" >/etc/hosts
echo 'hosts: files' >/etc/nsswitch.conf
: >/etc/ssh/ssh_config
usermod -p '*' root
`

func sandboxLacks() string {
	if os.Getuid() != 0 {
		return "root"
	}
	for _, tool := range []string{"/usr/sbin/sshd", "ssh", "sudo", "ip", "useradd"} {
		if _, err := exec.LookPath(tool); err != nil {
			return tool
		}
	}
	return ""
}

// operator gives the test an empty home with no agent, and returns it.
func operator(t *testing.T) string {
	t.Helper()
	if !sandboxed() {
		t.Skip("a real sshd needs root, namespaces, sshd, ssh, sudo and ip; missing: " + sandboxLacks())
	}
	home := scratch(t)
	t.Setenv("HOME", home)
	t.Setenv("TMPDIR", home)
	t.Setenv("SSH_AUTH_SOCK", "")
	t.Cleanup(func() { sh(t, "rm -rf /run/slipway-helper /var/lib/slipway-helper") })
	sh(t, "mkdir ~/.ssh")
	return home
}

// scratch is a folder that other users can enter, unlike t.TempDir.
func scratch(t *testing.T) string {
	t.Helper()
	return sh(t, "dir=$(mktemp -d /home/scratch.XXXXXX); chmod 755 $dir; echo $dir")
}

func sh(t *testing.T, script string, args ...string) string {
	t.Helper()
	out, err := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v: %s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(expandHome(path), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

// secret is awkward for every shell.
const secret = `p@ss 'w"o$rd\`

// addUser makes the user ops, whose password is secret, with the given sudoers file.
func addUser(t *testing.T, sudoers string) {
	t.Helper()
	if _, err := user.Lookup("ops"); err != nil {
		sh(t, `useradd -M -d /home/ops ops; printf 'ops:%s\n' "$1" | chpasswd -c SHA512`, secret)
	}
	sh(t, `usermod -s /bin/bash ops; rm -rf /home/ops; install -d -o ops /home/ops`)
	write(t, "/etc/sudoers", "Defaults timestamp_timeout=0\n"+sudoers+"\n")
}

func keygen(t *testing.T, path string, args ...string) string {
	t.Helper()
	path = expandHome(path)
	sh(t, `ssh-keygen -q -t ed25519 -N '' "$@"`, append(args, "-f", path)...)
	return path
}

func cached(t *testing.T) []string {
	t.Helper()
	var found []string
	for _, place := range []string{"/run", "/var/lib", "/usr/local/lib", "/opt", "/etc"} {
		if _, err := os.Stat(filepath.Join(place, "slipway-helper")); err == nil {
			found = append(found, place)
		}
	}
	return found
}
