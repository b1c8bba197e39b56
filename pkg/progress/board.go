package progress

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/docker/go-units"
	"github.com/mattn/go-runewidth"
	"golang.org/x/term"

	"slipway/pkg/graph"
)

const frame = 100 * time.Millisecond

// board keeps a live line for each host at the foot of a terminal.
type board struct {
	out    *os.File
	colour bool
	rows   []*row
	byHost map[string]*row
	// drawn is how many lines are on the screen.
	drawn int
	stop  context.CancelFunc
}

type row struct {
	host         string
	ended, steps int
	failed       bool
	running      []*running
}

type running struct {
	graph.Step
	since       time.Time
	done, total int64
}

// newBoard returns nil unless out is a terminal that can move its cursor. Redraw is called for each frame.
func newBoard(out io.Writer, steps []graph.Step, redraw func()) *board {
	file, ok := out.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) || os.Getenv("TERM") == "dumb" {
		return nil
	}
	ctx, stop := context.WithCancel(context.Background())
	b := &board{out: file, colour: os.Getenv("NO_COLOR") == "", byHost: map[string]*row{}, stop: stop}
	for _, step := range steps {
		if step.Title == "" {
			continue
		}
		if b.byHost[step.Host] == nil {
			b.byHost[step.Host] = &row{host: label(step)}
			b.rows = append(b.rows, b.byHost[step.Host])
		}
		b.byHost[step.Host].steps++
	}
	go func() {
		for ticks := time.Tick(frame); ctx.Err() == nil; <-ticks {
			redraw()
		}
	}()
	return b
}

func (b *board) start(step graph.Step) {
	r := b.byHost[step.Host]
	r.running = append(r.running, &running{Step: step, since: time.Now()})
}

func (b *board) end(result graph.Result) {
	if r := b.byHost[result.Host]; r != nil {
		r.running = slices.DeleteFunc(r.running, func(s *running) bool { return s.ID == result.ID })
		r.ended, r.failed = r.ended+1, r.failed || result.Err != nil
	}
}

func (b *board) progress(step graph.Step, done, total int64) {
	for _, s := range b.byHost[step.Host].running {
		if s.ID == step.ID {
			s.done, s.total = done, total
		}
	}
}

func (b *board) erase() string {
	if b.drawn == 0 {
		return ""
	}
	lines := b.drawn
	b.drawn = 0
	return fmt.Sprintf("\x1b[%dA\x1b[J", lines)
}

// print puts a line above the board, which the next frame draws again.
func (b *board) print(text string) { _, _ = fmt.Fprintln(b.out, b.erase()+text) }

func (b *board) close() {
	b.stop()
	_, _ = io.WriteString(b.out, b.erase())
}

func (b *board) draw() {
	width, height, err := term.GetSize(int(b.out.Fd()))
	if err != nil || width == 0 {
		width, height = 80, 24
	}
	rows, hidden := b.rows, 0
	if room := max(height-2, 1); len(rows) > room {
		// Failed and busy hosts are the ones worth a line.
		rows = slices.Clone(rows)
		slices.SortStableFunc(rows, func(a, b *row) int { return a.rank() - b.rank() })
		rows, hidden = rows[:room], len(rows)-room
	}
	hostWidth := 0
	for _, r := range rows {
		hostWidth = max(hostWidth, len(r.host))
	}
	var screen strings.Builder
	screen.WriteString(b.erase())
	for _, r := range rows {
		colour, text := r.text(hostWidth, width-1)
		if b.colour && colour != "" {
			text = "\x1b[" + colour + "m" + text + "\x1b[0m"
		}
		screen.WriteString(text + "\n")
	}
	if b.drawn = len(rows); hidden > 0 {
		fmt.Fprintf(&screen, "and %d more\n", hidden)
		b.drawn++
	}
	_, _ = io.WriteString(b.out, screen.String())
}

func (r *row) rank() int {
	return slices.Index([]bool{r.failed, len(r.running) > 0, r.ended < r.steps, true}, true)
}

func (r *row) text(hostWidth, width int) (colour, text string) {
	const red, green, faint = "31", "32", "2"
	var doing, detail string
	switch {
	case len(r.running) > 0:
		step := r.running[max(slices.IndexFunc(r.running, func(s *running) bool { return s.done < s.total }), 0)]
		doing, detail = step.Title, step.detail()
	case r.failed:
		colour, doing = red, "failed"
	case r.ended == r.steps:
		colour, doing = green, "done"
	default:
		colour, doing = faint, "waiting"
	}
	text = fmt.Sprintf("%-*s %2d/%-2d %s", hostWidth, r.host, r.ended, r.steps, doing)
	return colour, runewidth.Truncate(runewidth.Truncate(text, max(width-len(detail), 0), "...")+detail, width, "")
}

func (s *running) detail() string {
	took := time.Since(s.since)
	if s.done == 0 || s.done >= s.total {
		return "  " + took.Truncate(time.Second).String()
	}
	left := time.Duration(float64(took) * float64(s.total-s.done) / float64(s.done))
	return fmt.Sprintf("  %s of %s, %s left", units.HumanSizeWithPrecision(float64(s.done), 3), units.HumanSizeWithPrecision(float64(s.total), 3), left.Round(time.Second))
}
