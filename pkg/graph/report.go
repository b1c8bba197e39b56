package graph

import (
	"encoding/json"
	"io"
	"slices"
	"time"
)

// Report holds the result of every step, in the graph's order.
type Report []Result

// With returns the results that have the given status.
func (r Report) With(status Status) Report {
	return slices.DeleteFunc(slices.Clone(r), func(result Result) bool { return result.Status != status })
}

// Took is how long the step ran.
func (r Result) Took() time.Duration { return r.End.Sub(r.Start) }

// CriticalPath is the chain of steps, each the last that its successor waited for, that ended last.
func (r Report) CriticalPath() Report {
	byID := make(map[ID]Result, len(r))
	var candidates []ID
	for _, result := range r {
		byID[result.ID] = result
		candidates = append(candidates, result.ID)
	}
	var path Report
	for len(candidates) > 0 {
		last := byID[slices.MaxFunc(candidates, func(a, b ID) int { return byID[a].End.Compare(byID[b].End) })]
		if last.Status == Skipped {
			break
		}
		path = append(path, last)
		candidates = last.waitsFor()
	}
	slices.Reverse(path)
	return path
}

// TraceEvent is one entry of the Trace Event format, which Perfetto opens. Times are in microseconds.
type TraceEvent struct {
	Name     string            `json:"name"`
	Phase    string            `json:"ph"`
	Process  int               `json:"pid"`
	Thread   int               `json:"tid"`
	Start    int64             `json:"ts"`
	Duration int64             `json:"dur,omitempty"`
	Args     map[string]string `json:"args"`
}

// WriteTrace writes each step's timing, counted from origin, with one track group for each host.
func (r Report) WriteTrace(w io.Writer, origin time.Time) error {
	critical := map[ID]string{}
	for _, result := range r.CriticalPath() {
		critical[result.ID] = "true"
	}
	processes := map[string]int{}
	events := []TraceEvent{}
	for i, result := range r {
		if result.Status == Skipped {
			continue
		}
		if processes[result.Host] == 0 {
			processes[result.Host] = len(processes) + 1
			name := map[string]string{"name": result.Host}
			if result.Host == "" {
				name["name"] = "cluster"
			}
			events = append(events, TraceEvent{Name: "process_name", Phase: "M", Process: len(processes), Args: name})
		}
		events = append(events, TraceEvent{
			Name: result.Title, Phase: "X", Process: processes[result.Host], Thread: i + 1,
			Start: result.Start.Sub(origin).Microseconds(), Duration: result.Took().Microseconds(),
			Args: map[string]string{"id": string(result.ID), "status": string(result.Status), "critical": critical[result.ID]},
		})
	}
	return json.NewEncoder(w).Encode(events)
}
