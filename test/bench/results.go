package main

import (
	"fmt"
	"io"
	"slices"
)

type sample struct{ seconds, megabytes float64 }

// results holds each tool's samples for each row, in the order in which rows first came.
type results struct {
	rows    []string
	samples map[[2]string][]sample
}

func (r *results) add(row, tool string, s sample) {
	if r.samples == nil {
		r.samples = map[[2]string][]sample{}
	}
	if !slices.Contains(r.rows, row) {
		r.rows = append(r.rows, row)
	}
	r.samples[[2]string{row, tool}] = append(r.samples[[2]string{row, tool}], s)
}

func median(samples []sample, of func(sample) float64) float64 {
	var values []float64
	for _, s := range samples {
		values = append(values, of(s))
	}
	slices.Sort(values)
	return (values[len(values)/2] + values[(len(values)-1)/2]) / 2
}

// print writes the medians as a Markdown table.
func (r *results) print(w io.Writer) {
	seconds, megabytes := func(s sample) float64 { return s.seconds }, func(s sample) float64 { return s.megabytes }
	cell := func(samples []sample) string {
		if len(samples) == 0 {
			return "-"
		}
		text := fmt.Sprintf("%.2f s", median(samples, seconds))
		if sent := median(samples, megabytes); sent >= 0.1 {
			text += fmt.Sprintf(", %.1f MB", sent)
		}
		return text
	}
	fmt.Fprintln(w, "| Work | Slipway | Peer | Ratio | Runs |\n|---|---|---|---|---|")
	for _, row := range r.rows {
		own, peer, ratio := r.samples[[2]string{row, "slipway"}], r.samples[[2]string{row, "peer"}], "-"
		if len(own) > 0 && len(peer) > 0 {
			ratio = fmt.Sprintf("%.1fx", median(peer, seconds)/median(own, seconds))
		}
		fmt.Fprintf(w, "| %s | %s | %s | %s | %d |\n", row, cell(own), cell(peer), ratio, len(own))
	}
}
