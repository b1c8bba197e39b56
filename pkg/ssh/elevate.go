package ssh

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
)

var errNoTerminal = errors.New("sudo needs a terminal, and sshd gives none")

// elevation runs one script as root, and answers what sudo and the script ask for.
type elevation struct {
	dialer     *Dialer
	login      Login
	user, name string
	script     string

	prompted bool
	offered  []string // passwords; all but the last were refused
}

func (e *elevation) overSession(ctx context.Context, client *ssh.Client, terminal bool) (*process, error) {
	session, err := client.NewSession()
	if refusal := new(ssh.OpenChannelError); errors.As(err, &refusal) {
		return nil, fail(LoginRefused, "sshd lets %s run no command: %w", e.user, err)
	} else if err != nil {
		return nil, err
	}
	if terminal {
		if err := session.RequestPty("dumb", 24, 80, rawTerminal()); err != nil {
			return nil, fail(SudoRefused, "%w: %w", errNoTerminal, err)
		}
	}
	// These fail only once the session has started.
	stdin, _ := session.StdinPipe()
	stdout, _ := session.StdoutPipe()
	stderr, _ := session.StderrPipe()
	if err := session.Start(asRoot(e.script)); err != nil {
		return nil, err
	}
	p := &process{stdin: stdin, stdout: bufio.NewReader(stdout), stderr: stderr, stop: func() { _ = session.Close() }}
	p.wait = sync.OnceValue(func() error {
		err := session.Wait()
		if exit := new(ssh.ExitError); errors.As(err, &exit) {
			return &exitError{exit.ExitStatus()}
		}
		return cmp.Or[error](err, &exitError{})
	})
	return p, e.converse(ctx, p)
}

// rawTerminal passes every byte unchanged, also where sudo's use_pty relays it to a second terminal.
func rawTerminal() ssh.TerminalModes {
	modes := ssh.TerminalModes{ssh.CS8: 1}
	for _, off := range []uint8{ssh.ECHO, ssh.ICANON, ssh.ISIG, ssh.IEXTEN, ssh.OPOST,
		ssh.ICRNL, ssh.INLCR, ssh.IGNCR, ssh.ISTRIP, ssh.IXON, ssh.IXOFF, ssh.IMAXBEL} {
		modes[off] = 0
	}
	return modes
}

// converse returns when the script is ready. Nothing is written before it is asked for, so a
// password can never be taken for input, nor input for a password.
func (e *elevation) converse(ctx context.Context, p *process) (err error) {
	done := make(chan struct{})
	defer func() {
		if close(done); err != nil {
			p.stop()
		}
	}()
	stdout, stderr := p.listen(done)
	stage, patience := LoginRefused, 3*e.dialer.timeout()
	for {
		report, open := "", true
		select {
		case report, open = <-stdout:
		case report = <-stderr:
		case <-time.After(patience):
			return fail(stage, "nothing happened for %s, after: %s", patience, &p.printed)
		case <-ctx.Done():
			return ctx.Err()
		}
		if !open {
			return e.explain(stage, p)
		}
		switch verb, args, _ := strings.Cut(report, " "); verb {
		case "sudo":
			stage = SudoRefused
		case "password":
			err = e.sendPassword(p)
		case "root":
			stage = HelperFailed
			if len(e.offered) > 0 {
				e.dialer.account(e.name).learn(func(h *habits) { h.sudoPassword = e.offered[len(e.offered)-1] })
			}
		case "send":
			// On a slow link the upload takes what it takes: the connection itself notices silence.
			patience = math.MaxInt64
			err = e.sendHelper(p, args)
		case "ready":
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func (e *elevation) explain(stage Fault, p *process) error {
	var exit *exitError
	if err := p.ending(); !errors.As(err, &exit) {
		return fmt.Errorf("the connection was lost: %w", err)
	}
	printed := strings.ReplaceAll(p.printed.String(), fold(e.script), "...")
	switch stage {
	case LoginRefused:
		return fail(stage, "the login shell of %s ran no command (%w): %s", e.user, exit, printed)
	case SudoRefused:
		return fail(stage, "%s: let %s run any command with sudo, or log in as root", printed, e.user)
	default:
		return fail(stage, "%w: %s", exit, printed)
	}
}

func (e *elevation) sendPassword(p *process) error {
	e.prompted = true
	given, err := e.login.password()
	if err != nil {
		return fail(BadSettings, "%w", err)
	}
	known := e.dialer.account(e.name).recall()
	password := cmp.Or(known.sudoPassword, e.login.SudoPasswd, known.password, given)
	if password == "" || len(e.offered) > 0 {
		password, err = e.dialer.askPassword(e.user, "sudo password for "+e.name+": ", e.offered)
	}
	switch {
	case err != nil && len(e.offered) > 0:
		return fail(SudoRefused, "sudo refused the password of %s: correct ssh.sudoPasswd or ssh.passwd", e.user)
	case err != nil:
		return fail(SudoRefused, "sudo wants the password of %s, and %w: give ssh.sudoPasswd or ssh.passwd", e.user, err)
	case strings.ContainsAny(password, "\r\n"):
		return fail(BadSettings, "sudo cannot take a password with a line break in it")
	}
	e.offered = append(e.offered, password)
	_, _ = io.WriteString(p.stdin, password+"\n") // If sudo has gone, its output says why.
	return nil
}

func (e *elevation) sendHelper(p *process, request string) error {
	arch, packing, _ := strings.Cut(request, " ")
	helper, err := e.dialer.Helper(arch)
	if err == nil && packing != "gzip" {
		helper, err = gunzip(helper)
	}
	if err != nil {
		return fail(HelperFailed, "%w", err)
	}
	// If the script has gone, its output says why.
	_, _ = fmt.Fprintln(p.stdin, len(helper))
	_, _ = p.stdin.Write(helper)
	return nil
}

func gunzip(packed []byte) ([]byte, error) {
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(reader)
}
