// Package progress tells the operator, and the log, what a run is doing.
package progress

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"slipway/pkg/graph"
	"slipway/pkg/mask"
)

// Reporter writes every event to a log file, and those that matter to the operator's screen.
type Reporter struct {
	mask.Known

	mu      sync.Mutex
	out     io.Writer
	log     *os.File
	verbose bool
	// board is nil unless out is a terminal on which a run is being shown.
	board *board
}

// New makes a reporter that writes plain lines to out. If verbose, they include all that the log gets.
func New(out io.Writer, verbose bool) *Reporter { return &Reporter{out: out, verbose: verbose} }

// Begin starts a run's log in dir and, on a terminal, its live lines. It returns the log's path.
func (r *Reporter) Begin(dir, name string, steps []graph.Step) (string, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	log, err := os.CreateTemp(dir, time.Now().Format("20060102-150405-")+name+"-*.log")
	if err != nil {
		return "", err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.log = log
	if !r.verbose {
		r.board = newBoard(r.out, steps, r.redraw)
	}
	return log.Name(), dropOldLogs(dir)
}

const keptLogs = 200

func dropOldLogs(dir string) error {
	logs, err := filepath.Glob(filepath.Join(dir, "*.log"))
	for _, old := range logs[:max(len(logs)-keptLogs, 0)] {
		err = errors.Join(err, os.Remove(old))
	}
	return err
}

// End takes the live lines off the screen and closes the log.
func (r *Reporter) End() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.board != nil {
		r.board.close()
	}
	if r.log != nil {
		_ = r.log.Close() // a log that is lost must not fail the run
	}
	r.board, r.log = nil, nil
}

func (r *Reporter) redraw() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.board != nil {
		r.board.draw()
	}
}

// audience says who sees a line besides the log.
type audience int

const (
	logOnly audience = iota
	// withoutBoard is for what the live lines show in their own way.
	withoutBoard
	everyone
)

func (r *Reporter) line(to audience, host, text string) {
	text = r.Mask(strings.TrimSpace(host + " " + text))
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	if r.log != nil {
		_, _ = fmt.Fprintln(r.log, now.Format("15:04:05.000"), text)
	}
	switch {
	case r.board != nil && to == everyone:
		r.board.print(text)
	case r.board == nil && (to != logOnly || r.verbose):
		_, _ = fmt.Fprintln(r.out, now.Format(time.TimeOnly), text)
	}
}

func (r *Reporter) onBoard(update func(*board)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.board != nil {
		update(r.board)
	}
}

// Note tells the operator something.
func (r *Reporter) Note(text string) { r.line(everyone, "note:", text) }

// Started is told that a step has begun. One without a title only orders others.
func (r *Reporter) Started(step graph.Step) {
	if step.Title != "" {
		step.Title = r.Mask(firstLine(step.Title))
		r.line(withoutBoard, label(step), step.Title)
		r.onBoard(func(b *board) { b.start(step) })
	}
}

// Ended is told how a step ended.
func (r *Reporter) Ended(result graph.Result) {
	if result.Title == "" && result.Err == nil {
		return
	}
	r.onBoard(func(b *board) { b.end(result) })
	title := firstLine(result.Title)
	switch {
	case errors.Is(result.Err, context.Canceled):
		r.line(logOnly, label(result.Step), title+": interrupted")
	case result.Err != nil:
		r.line(everyone, label(result.Step), title+": failed")
		r.line(logOnly, label(result.Step), result.Err.Error())
	default:
		r.line(logOnly, label(result.Step), fmt.Sprintf("%s: done in %.2fs", title, result.Took().Seconds()))
	}
}

// Progress is told how much of a step's files has arrived.
func (r *Reporter) Progress(step graph.Step, done, total int64) {
	r.onBoard(func(b *board) { b.progress(step, done, total) })
}

// Output takes what a step's commands print, line by line.
func (r *Reporter) Output(step graph.Step, shown bool) io.WriteCloser {
	to := logOnly
	if shown {
		to = everyone
	}
	return Lines(func(text string) { r.line(to, label(step), "| "+text) })
}

func label(step graph.Step) string { return cmp.Or(step.Host, "cluster") }

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return line
}

// longestLine bounds the memory that output without line ends can take.
const longestLine = 64 << 10

// Lines is a writer that hands each line to emit, the last one on Close.
func Lines(emit func(string)) io.WriteCloser { return &lines{emit: emit} }

type lines struct {
	mu   sync.Mutex
	rest []byte
	emit func(string)
}

func (l *lines) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.rest = append(l.rest, p...); ; {
		line, rest, whole := bytes.Cut(l.rest, []byte("\n"))
		if !whole && len(line) < longestLine {
			return len(p), nil
		}
		l.emit(strings.TrimSuffix(string(line), "\r"))
		l.rest = rest
	}
}

func (l *lines) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.rest) > 0 {
		l.emit(string(l.rest))
	}
	l.rest = nil
	return nil
}
