package imagecmd

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/crypto/bcrypt"

	"slipway/internal/expect"
	"slipway/pkg/image"
)

// TestMain lets the test binary stand in for slipway.
func TestMain(m *testing.M) {
	image.Reexec()
	if os.Getenv("BE_SLIPWAY") == "" {
		os.Exit(m.Run())
	}
	root := &cobra.Command{Use: "slipway"}
	root.AddCommand(append(Commands(), &cobra.Command{Use: "hold", RunE: hold})...)
	if root.Execute() != nil {
		os.Exit(1)
	}
}

// hold mounts an image as a cluster command does, prints its user and the image's file f, and waits for the end of its input.
func hold(cmd *cobra.Command, args []string) error {
	mounter, err := image.OpenMounter(StoreOptions(cmd))
	if err != nil {
		return err
	}
	defer mounter.Close()
	img, err := mounter.Mount(cmd.Context(), args[0], "")
	if err != nil {
		return err
	}
	f, _ := img.Files.Find("f")
	content, err := f.Read()
	if err != nil {
		return err
	}
	fmt.Println(os.Getuid(), string(content))
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

// machine is a user with a store and a working folder of their own. Its docker.io is hub.
type machine struct {
	*testing.T
	dir, program string
	user         *syscall.Credential
}

func newMachine(t *testing.T, hub string) *machine {
	t.Helper()
	program, err := os.Executable()
	expect.OK(t, err)
	m := &machine{T: t, dir: t.TempDir(), program: program}
	m.write(map[string]string{
		"run/.keep":       "",
		"storage.conf":    fmt.Sprintf("[storage]\ngraphroot=%q\nrunroot=%q\n", m.dir+"/store", m.dir+"/run/store"),
		"registries.conf": fmt.Sprintf("[[registry]]\nprefix=\"docker.io\"\nlocation=%q\ninsecure=true\n", hub+"/hub"),
	})
	return m
}

// noHub is a loopback address where nothing listens.
const noHub = "127.0.0.1:1"

func (m *machine) write(files map[string]string) {
	m.Helper()
	for name, content := range files {
		path := filepath.Join(m.dir, name)
		expect.OK(m.T, os.MkdirAll(filepath.Dir(path), 0o755))
		expect.OK(m.T, os.WriteFile(path, []byte(content), 0o644))
	}
}

func (m *machine) read(name string) string {
	m.Helper()
	content, err := os.ReadFile(filepath.Join(m.dir, name))
	expect.OK(m.T, err)
	return string(content)
}

func (m *machine) command(line string) *exec.Cmd {
	cmd := exec.CommandContext(m.Context(), m.program, strings.Fields(line)...)
	cmd.Dir, cmd.SysProcAttr = m.dir, &syscall.SysProcAttr{Credential: m.user}
	cmd.Env = []string{
		"BE_SLIPWAY=1", "HOME=" + m.dir, "XDG_RUNTIME_DIR=" + m.dir + "/run",
		"CONTAINERS_STORAGE_CONF=" + m.dir + "/storage.conf", "CONTAINERS_REGISTRIES_CONF=" + m.dir + "/registries.conf",
	}
	return cmd
}

// run returns the output of a command that must succeed. There is no PATH, so it can use no other program.
func (m *machine) run(line string) string {
	m.Helper()
	var stderr bytes.Buffer
	cmd := m.command(line)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		m.Fatalf("slipway %s: %v\n%s", line, err, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func (m *machine) prints(line, want string) {
	m.Helper()
	if got := m.run(line); got != want {
		m.Errorf("slipway %s printed %q, want %q", line, got, want)
	}
}

func (m *machine) fails(line, want string) {
	m.Helper()
	if out, err := m.command(line).CombinedOutput(); err == nil || !strings.Contains(string(out), want) {
		m.Errorf("slipway %s: %v, want a failure with %q\n%s", line, err, want, out)
	}
}

// build builds an image that holds the file f, and returns its ID.
func (m *machine) build(flags, content string) string {
	m.Helper()
	m.write(map[string]string{"app/Kubefile": "FROM scratch\nCOPY f f\n", "app/f": content})
	return m.run("build " + flags + " app")
}

// startRegistry runs the Distribution registry on loopback. With a password, alice must log in.
func startRegistry(t *testing.T, password string) string {
	t.Helper()
	if _, err := exec.LookPath("docker-registry"); err != nil {
		t.Skip("docker-registry is not installed")
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	expect.OK(t, err)
	address, dir := listener.Addr().String(), t.TempDir()
	expect.OK(t, listener.Close())
	config := fmt.Sprintf("version: 0.1\nstorage: {filesystem: {rootdirectory: %s/data}}\nhttp: {addr: %q}\n", dir, address)
	if password != "" {
		hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
		expect.OK(t, err)
		expect.OK(t, os.WriteFile(dir+"/htpasswd", append([]byte("alice:"), hash...), 0o600))
		config += fmt.Sprintf("auth: {htpasswd: {realm: test, path: %s/htpasswd}}\n", dir)
	}
	expect.OK(t, os.WriteFile(dir+"/config.yml", []byte(config), 0o600))
	server := exec.CommandContext(t.Context(), "docker-registry", "serve", dir+"/config.yml")
	expect.OK(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for poll := time.Tick(10 * time.Millisecond); ; <-poll {
		if conn, err := net.Dial("tcp", address); err == nil {
			expect.OK(t, conn.Close())
			return address
		}
		expect.OK(t, ctx.Err())
	}
}
