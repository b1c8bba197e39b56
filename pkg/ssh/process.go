package ssh

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"
)

// process is a script that runs on a host, and then the helper that took its place.
type process struct {
	stdin  io.Writer
	stdout *bufio.Reader
	stderr io.Reader
	// wait returns an *exitError if the process ended, and another error if the connection did.
	wait func() error
	stop func()

	printed    tail
	stderrRead chan struct{}
}

type exitError struct{ status int }

func (e *exitError) Error() string { return "exit status " + strconv.Itoa(e.status) }

func (p *process) Write(data []byte) (int, error) { return p.stdin.Write(data) }

// Read ends with the helper's last words, if it failed.
func (p *process) Read(data []byte) (int, error) {
	n, err := p.stdout.Read(data)
	if errors.Is(err, io.EOF) {
		if exit := new(exitError); errors.As(p.ending(), &exit) && exit.status != 0 {
			err = fmt.Errorf("the helper ended with %w: %s", exit, &p.printed)
		}
	}
	return n, err
}

func (p *process) Close() error {
	p.stop()
	return nil
}

// ending waits for the process and for what it printed. A child that it left may hold stderr open.
func (p *process) ending() error {
	select {
	case <-p.stderrRead:
	case <-time.After(time.Second):
	}
	return p.wait()
}

// listen passes on what the scripts say. The channel is closed when stdout ends; after "ready",
// stdout is left to the helper.
func (p *process) listen(done <-chan struct{}) (fromStdout, fromStderr <-chan string) {
	out, errs := make(chan string), make(chan string)
	p.stderrRead = make(chan struct{})
	go func() {
		defer close(out)
		p.scan(p.stdout, out, done)
	}()
	go func() {
		defer close(p.stderrRead)
		p.scan(bufio.NewReader(p.stderr), errs, done)
	}()
	return out, errs
}

func (p *process) scan(stream *bufio.Reader, said chan<- string, done <-chan struct{}) {
	const opening = "<slipway:"
	var carried []byte
	for {
		chunk, err := stream.ReadSlice('>')
		text := slices.Concat(carried, chunk)
		carried = nil
		if errors.Is(err, bufio.ErrBufferFull) { // A report may straddle the buffer's end.
			cut := len(text) - 64
			_, _ = p.printed.Write(text[:cut])
			carried = text[cut:]
			continue
		}
		noise, words, found := bytes.Cut(text, []byte(opening))
		_, _ = p.printed.Write(noise)
		if err != nil {
			return
		}
		if found {
			report := string(words[:len(words)-1])
			select {
			case said <- report:
			case <-done:
			}
			if report == "ready" {
				return
			}
		}
	}
}

// tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *tail) Write(data []byte) (int, error) {
	const keep = 4096
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, data...)
	t.text = t.text[max(0, len(t.text)-keep):]
	return len(data), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return printable(string(t.text))
}

// printable makes a host's words one line that cannot drive the operator's terminal.
func printable(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ")
}
