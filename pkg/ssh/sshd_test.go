package ssh

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// sshd is a real server on both loopback addresses.
type sshd struct {
	t         *testing.T
	dir, port string
	address   string
	stop      func()
}

// newSSHD starts a server. Earlier lines of its configuration win, so config overrides the rest.
func newSSHD(t *testing.T, config string) *sshd {
	t.Helper()
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s := &sshd{t: t, dir: scratch(t), address: free.Addr().String()}
	_, s.port, _ = net.SplitHostPort(s.address)
	_ = free.Close()
	keygen(t, s.dir+"/host")
	s.start(config)
	return s
}

func (s *sshd) start(config string) {
	s.t.Helper()
	write(s.t, s.dir+"/config", fmt.Sprintf(`%s
Port %s
HostKey %[3]s/host
AuthorizedKeysFile %[3]s/authorized
PidFile none
StrictModes no
UsePAM yes
KbdInteractiveAuthentication no
AllowTcpForwarding no
LogLevel VERBOSE
`, config, s.port, s.dir))
	write(s.t, s.dir+"/log", "")
	cmd := exec.Command("/usr/sbin/sshd", "-D", "-f", s.dir+"/config", "-E", s.dir+"/log")
	if err := cmd.Start(); err != nil {
		s.t.Fatal(err)
	}
	s.stop = func() { _ = cmd.Process.Kill(); _ = cmd.Wait() }
	s.t.Cleanup(s.stop)
	s.await("Server listening on :: ")
}

func (s *sshd) restart(config string) {
	s.t.Helper()
	s.stop()
	s.start(config)
}

func (s *sshd) await(logged string) {
	s.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); s.logged(logged) == 0; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("sshd never logged %q:\n%s", logged, sh(s.t, `cat "$1"/log`, s.dir))
		}
	}
}

func (s *sshd) logged(text string) int {
	log, _ := os.ReadFile(s.dir + "/log")
	return bytes.Count(log, []byte(text))
}

// trust lets a private key's owner log in as any user, and returns the key.
func (s *sshd) trust(key string) string {
	sh(s.t, `cat "$1.pub" >>"$2/authorized"; chmod 644 "$2/authorized"`, key, s.dir)
	return key
}

// readyHost is a server that takes the operator's default key.
func readyHost(t *testing.T, config string) *sshd {
	t.Helper()
	operator(t)
	s := newSSHD(t, config)
	s.trust(keygen(t, "~/.ssh/id_ed25519"))
	return s
}

// standIn takes the helper's place: it describes its surroundings, and echoes its input.
const (
	standIn  = "#!/bin/sh\necho \"$1 $(id -u) $(umask) $HOME $PWD\"\necho noise >&2\nexec cat\n"
	greeting = "serve 0 0022 /root /\n"
)

func helperOf(script string) func(string) ([]byte, error) {
	return func(string) ([]byte, error) {
		var packed bytes.Buffer
		writer := gzip.NewWriter(&packed)
		_, err := io.WriteString(writer, script)
		err = errors.Join(err, writer.Close())
		return packed.Bytes(), err
	}
}

func newDialer(t *testing.T) *Dialer {
	d := &Dialer{KnownHosts: expandHome("~/.slipway/known_hosts"), Helper: helperOf(standIn)}
	t.Cleanup(func() { _ = d.Close() })
	return d
}

// typing answers the dialer's prompts in turn, and returns the questions so far.
func typing(d *Dialer, answers ...string) *[]string {
	var asked []string
	d.Prompt = func(question string) (string, error) {
		if asked = append(asked, question); len(asked) > len(answers) {
			return "", io.EOF
		}
		return answers[len(asked)-1], nil
	}
	return &asked
}

// exercise checks that the stand-in runs as root and that every byte passes unchanged, both ways.
func exercise(stream io.ReadWriteCloser, err error) error {
	if err != nil {
		return err
	}
	defer func() { _ = stream.Close() }()
	reader := bufio.NewReader(stream)
	if line, err := reader.ReadString('\n'); line != greeting {
		return errors.Join(fmt.Errorf("the stream begins %q, not %q", line, greeting), err)
	}
	sent, echoed := make([]byte, 1<<20), make([]byte, 1<<20)
	_, _ = rand.Read(sent)
	go func() { _, _ = stream.Write(sent) }()
	if _, err := io.ReadFull(reader, echoed); err != nil || !bytes.Equal(sent, echoed) {
		return errors.Join(errors.New("the bytes did not come back unchanged"), err)
	}
	return nil
}

func works(t *testing.T, d *Dialer, host string, login Login) {
	t.Helper()
	if err := exercise(d.Start(t.Context(), host, login)); err != nil {
		t.Error(err)
	}
}

func fails(t *testing.T, d *Dialer, host string, login Login, fault Fault, mentions ...string) {
	t.Helper()
	err := exercise(d.Start(t.Context(), host, login))
	var failure *Error
	if !errors.As(err, &failure) || failure.Fault != fault || failure.Host != host || Passing(err) != (fault == Unreachable) {
		t.Fatalf("want %q, got %v", fault, err)
	}
	t.Log(err)
	for _, text := range mentions {
		if !strings.Contains(err.Error(), text) {
			t.Errorf("%q is missing from: %v", text, err)
		}
	}
	if strings.Contains(err.Error(), secret) || strings.Contains(err.Error(), "umask") {
		t.Errorf("the error shows a password or the script: %v", err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
