// Package graph runs steps as soon as the steps that they wait for have ended.
package graph

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// ID names a step within one graph.
type ID string

// Step is one piece of work and its place in the graph.
type Step struct {
	ID ID `json:"id"`
	// Host is where the step acts; it is empty for a step on the cluster as a whole.
	Host  string `json:"host,omitempty"`
	Title string `json:"title"`
	// Needs must have succeeded first.
	Needs []ID `json:"needs,omitempty"`
	// After must have ended first, however they ended.
	After []ID `json:"after,omitempty"`
}

// Status is how a step ended.
type Status string

// A step is skipped when one that it needs did not succeed, or the run was cancelled first.
const (
	Done    Status = "done"
	Failed  Status = "failed"
	Skipped Status = "skipped"
)

// Result is the end of one step.
type Result struct {
	Step
	Status     Status
	Err        error
	Start, End time.Time
}

// Observer hears of each step that runs. It is called from many goroutines.
type Observer interface {
	Started(Step)
	Ended(Result)
}

// Run calls do with the index of each step, and returns once all have ended. A failure stops only
// the steps that need the failed one. A step may wait only for earlier steps, which rules out cycles.
func Run(ctx context.Context, steps []Step, do func(context.Context, int) error, observer Observer) (Report, error) {
	index, err := indexOf(steps)
	if err != nil {
		return nil, err
	}
	results := make(Report, len(steps))
	ended := make([]chan struct{}, len(steps))
	for i := range ended {
		ended[i] = make(chan struct{})
	}
	mayRun := func(step Step) bool {
		for _, id := range step.Needs {
			if <-ended[index[id]]; results[index[id]].Status != Done {
				return false
			}
		}
		for _, id := range step.After {
			<-ended[index[id]]
		}
		return ctx.Err() == nil
	}

	var running sync.WaitGroup
	for i, step := range steps {
		running.Go(func() {
			defer close(ended[i])
			if !mayRun(step) {
				results[i] = Result{Step: step, Status: Skipped}
				return
			}
			observer.Started(step)
			result := Result{Step: step, Status: Done, Start: time.Now()}
			if result.Err = do(ctx, i); result.Err != nil {
				result.Status = Failed
			}
			result.End = time.Now()
			results[i] = result
			observer.Ended(result)
		})
	}
	running.Wait()
	return results, nil
}

// Check reports a step that is listed twice, or that waits for one not listed before it.
func Check(steps []Step) error {
	_, err := indexOf(steps)
	return err
}

func indexOf(steps []Step) (map[ID]int, error) {
	index := make(map[ID]int, len(steps))
	for i, step := range steps {
		for _, id := range step.waitsFor() {
			if _, ok := index[id]; !ok {
				return nil, fmt.Errorf("step %s waits for %s, which does not come before it", step.ID, id)
			}
		}
		if _, ok := index[step.ID]; ok {
			return nil, fmt.Errorf("step %s is listed twice", step.ID)
		}
		index[step.ID] = i
	}
	return index, nil
}

func (s Step) waitsFor() []ID {
	return append(s.Needs[:len(s.Needs):len(s.Needs)], s.After...)
}
