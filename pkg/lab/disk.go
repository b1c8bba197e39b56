package lab

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/google/renameio/v2"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
	"golang.org/x/sys/unix"
)

const hostKeyFile = "etc/ssh/ssh_host_ed25519_key"

// prepareDisk mounts the host's root, installing it first if that was never finished.
func (h host) prepareDisk(ctx context.Context, login ssh.PublicKey) error {
	_, err := os.Stat(h.path("installed"))
	fresh := errors.Is(err, fs.ErrNotExist)
	if fresh {
		if err := removeTree(h.path()); err != nil {
			return err
		}
	}
	if err := h.mountRoot(); err != nil {
		return err
	}
	// Through a Root, no link that was made on the host leads to this machine's own files.
	root, err := os.OpenRoot(h.path("rootfs"))
	if err != nil {
		return err
	}
	defer root.Close()
	if fresh {
		if err := h.install(ctx, root, login); err != nil {
			return err
		}
	}
	return h.recordAddress(root)
}

func (h host) mountRoot() error {
	if isFileSystem(h.path("rootfs"), unix.OVERLAYFS_SUPER_MAGIC) && unix.Access(h.path("rootfs", "etc"), unix.F_OK) == nil {
		return nil
	}
	// volatile spares each unmount a sync of this machine's disk, and wants a new work folder every time.
	if err := os.RemoveAll(h.path("work")); err != nil {
		return err
	}
	for _, dir := range []string{"upper", "work", "rootfs"} {
		if err := errors.Join(os.MkdirAll(h.path(dir), 0o755), os.Chmod(h.path(dir), 0o755)); err != nil {
			return err
		}
	}
	escape := strings.NewReplacer(`\`, `\\`, ":", `\:`).Replace
	options := fmt.Sprintf("volatile,lowerdir=%s,upperdir=%s,workdir=%s", escape(h.state.Base), escape(h.path("upper")), escape(h.path("work")))
	if err := unix.Mount("overlay", h.path("rootfs"), "overlay", 0, options); err != nil {
		return fmt.Errorf("mounting an overlay in %s, which needs Linux 5.10 and SLIPWAY_HOME on a local file system such as ext4 or xfs: %w", h.path(), err)
	}
	return nil
}

func (h host) install(ctx context.Context, root *os.Root, login ssh.PublicKey) error {
	// containerd's overlays cannot sit on an overlay, so /var is a plain folder.
	if err := run(exec.CommandContext(ctx, "cp", "-a", filepath.Join(h.state.Base, "var"), h.path("var"))); err != nil {
		return err
	}
	if _, err := ensureKey(h.path("rootfs", hostKeyFile)); err != nil {
		return err
	}
	options, sudo, rootLogin, passwords := h.state.Options, "NOPASSWD: ALL", "prohibit-password", ""
	if options.RootPassword != "" {
		rootLogin, passwords = "yes", "root:"+options.RootPassword+"\n"
	}
	if options.OpsPassword != "" {
		sudo, passwords = "ALL", passwords+"ops:"+options.OpsPassword+"\n"
	}
	for name, content := range map[string]string{
		"etc/hostname":                   h.name() + "\n",
		"etc/machine-id":                 fmt.Sprintf("%x\n", randomID()),
		"etc/hosts":                      "127.0.0.1 localhost\n::1 localhost\n0.0.0.0 " + h.name() + "\n",
		"etc/sudoers.d/ops":              "ops ALL=(ALL) " + sudo + "\n",
		"etc/ssh/sshd_config.d/lab.conf": "HostKey /" + hostKeyFile + "\nPermitRootLogin " + rootLogin + "\n",
		"root/.ssh/authorized_keys":      string(ssh.MarshalAuthorizedKey(login)),
		"home/ops/.ssh/authorized_keys":  string(ssh.MarshalAuthorizedKey(login)),
	} {
		if err := writeIn(root, name, content); err != nil {
			return err
		}
	}
	setup := inRoot(ctx, h.path("rootfs"), "/bin/sh", "-ec",
		"chown -R ops: /home/ops/.ssh; chmod 440 /etc/sudoers.d/ops; chpasswd --crypt-method SHA512")
	setup.Stdin = strings.NewReader(passwords)
	if err := run(setup); err != nil {
		return err
	}
	return os.WriteFile(h.path("installed"), nil, 0o600)
}

// recordAddress brings /etc/hosts and /etc/resolv.conf to the host's subnet, once for each move.
func (h host) recordAddress(root *os.Root) error {
	ip := h.state.ips(h.links()[0])[0].String()
	if recorded, _ := os.ReadFile(h.path("installed")); string(recorded) == ip {
		return nil
	}
	hosts, err := root.ReadFile("etc/hosts")
	if err != nil {
		return err
	}
	ownLine := regexp.MustCompile(`(?m)^\S+ ` + h.name() + `$`)
	if err := writeIn(root, "etc/hosts", ownLine.ReplaceAllString(string(hosts), ip+" "+h.name())); err != nil {
		return err
	}
	if err := writeIn(root, "etc/resolv.conf", fmt.Sprintf("nameserver %s\n", h.state.nameserver())); err != nil {
		return err
	}
	return os.WriteFile(h.path("installed"), []byte(ip), 0o600)
}

// writeIn writes a file that all may read, whatever the operator's umask.
func writeIn(root *os.Root, name, content string) error {
	if err := root.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	if err := root.WriteFile(name, []byte(content), 0o644); err != nil {
		return err
	}
	return root.Chmod(name, 0o644)
}

func randomID() []byte {
	id := make([]byte, 16)
	_, _ = rand.Read(id) // never fails
	return id
}

// ensureKey returns the public half of the key in file, making one if there is none.
func ensureKey(file string) (ssh.PublicKey, error) {
	if public, err := readPublicKey(file); err == nil {
		return public, nil
	}
	_, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	block, err := ssh.MarshalPrivateKey(private, "")
	if err != nil {
		return nil, err
	}
	public, err := ssh.NewPublicKey(private.Public())
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(file, pem.EncodeToMemory(block), 0o600); err != nil {
		return nil, err
	}
	return public, os.WriteFile(file+".pub", ssh.MarshalAuthorizedKey(public), 0o644)
}

func readPublicKey(privateFile string) (ssh.PublicKey, error) {
	content, err := os.ReadFile(privateFile + ".pub")
	if err != nil {
		return nil, err
	}
	public, _, _, _, err := ssh.ParseAuthorizedKey(content)
	return public, err
}

// writeKnownHosts lists the key of every installed host under each of its addresses.
func (l *Lab) writeKnownHosts(s *state) error {
	var lines []byte
	for _, i := range s.numbers(s.Hosts) {
		h := l.host(s, i)
		key, err := readPublicKey(h.path("upper", hostKeyFile))
		if err != nil {
			continue
		}
		for _, link := range h.links() {
			for _, ip := range s.ips(link) {
				lines = fmt.Appendln(lines, knownhosts.Line([]string{ip.String()}, key))
			}
		}
	}
	return errors.Join(
		renameio.WriteFile(l.KnownHosts(), lines, 0o600),
		renameio.WriteFile(l.path("ssh_config"), []byte(l.sshConfig(s)), 0o600),
	)
}
