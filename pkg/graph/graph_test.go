package graph

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

type deaf struct{}

func (deaf) Started(Step) {}
func (deaf) Ended(Result) {}

func TestStepsRunInOrderAndFailuresStopOnlyWhatNeedsThem(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		steps := make([]Step, rapid.IntRange(1, 25).Draw(t, "steps"))
		fails := make([]bool, len(steps))
		var earlier []ID
		for i := range steps {
			steps[i].ID = ID(fmt.Sprint(i))
			if i > 0 {
				steps[i].Needs = rapid.SliceOfN(rapid.SampledFrom(earlier), 0, 2).Draw(t, "needs")
				steps[i].After = rapid.SliceOfN(rapid.SampledFrom(earlier), 0, 2).Draw(t, "after")
			}
			fails[i] = rapid.IntRange(0, 5).Draw(t, "fails") == 0
			earlier = append(earlier, steps[i].ID)
		}
		report, err := Run(context.Background(), steps, func(_ context.Context, i int) error {
			if fails[i] {
				return errors.New("failed")
			}
			return nil
		}, deaf{})
		if err != nil {
			t.Fatal(err)
		}
		of := func(id ID) Result { return report[slices.Index(earlier, id)] }
		for i, got := range report {
			want := Done
			if slices.ContainsFunc(got.Needs, func(id ID) bool { return of(id).Status != Done }) {
				want = Skipped
			} else if fails[i] {
				want = Failed
			}
			if got.Status != want {
				t.Fatalf("step %d is %s, want %s", i, got.Status, want)
			}
			for _, id := range got.waitsFor() {
				if want != Skipped && got.Start.Before(of(id).End) {
					t.Fatalf("step %d started before %s ended", i, id)
				}
			}
		}
	})
}

func TestIndependentStepsOverlap(t *testing.T) {
	meet := make(chan struct{})
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	report, err := Run(ctx, []Step{{ID: "a"}, {ID: "b"}}, func(ctx context.Context, _ int) error {
		select {
		case meet <- struct{}{}:
		case <-meet:
		case <-ctx.Done():
		}
		return ctx.Err()
	}, deaf{})
	if err != nil || len(report.With(Done)) != 2 {
		t.Fatalf("the steps did not meet: %v, %v", report, err)
	}
}

func TestMalformedGraphsAreRefused(t *testing.T) {
	for _, steps := range [][]Step{
		{{ID: "a", Needs: []ID{"b"}}, {ID: "b"}},
		{{ID: "a", After: []ID{"a"}}},
		{{ID: "a"}, {ID: "a"}},
	} {
		if Check(steps) == nil {
			t.Errorf("accepted %v", steps)
		}
	}
}

func TestTraceMarksTheCriticalPath(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	report := Report{
		{Step: Step{ID: "quick"}, Status: Done, Start: at(0), End: at(1)},
		{Step: Step{ID: "slow", Host: "h"}, Status: Done, Start: at(0), End: at(5)},
		{Step: Step{ID: "last", Needs: []ID{"quick"}, After: []ID{"slow"}}, Status: Done, Start: at(5), End: at(6)},
		{Step: Step{ID: "never"}, Status: Skipped},
	}
	var out bytes.Buffer
	if err := report.WriteTrace(&out, at(0)); err != nil {
		t.Fatal(err)
	}
	var events []TraceEvent
	if err := json.Unmarshal(out.Bytes(), &events); err != nil {
		t.Fatal(err)
	}
	var critical []string
	for _, event := range events {
		if event.Args["critical"] != "" {
			critical = append(critical, fmt.Sprint(event.Args["id"], " ", event.Duration))
		}
	}
	if want := []string{"slow 5000000", "last 1000000"}; !slices.Equal(critical, want) {
		t.Errorf("critical path is %q, want %q", critical, want)
	}
}
