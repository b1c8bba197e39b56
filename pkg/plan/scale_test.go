package plan

import (
	"fmt"
	"runtime"
	"testing"
)

// TestPlanningGrowsLinearly compares the memory allocated, which unlike time is the same on a busy machine.
func TestPlanningGrowsLinearly(t *testing.T) {
	for name, change := range changesAtScale() {
		t.Run(name, func(t *testing.T) {
			allocated := func(workers int) float64 {
				w := change(newWorld(t, 3, workers))
				var before, after runtime.MemStats
				runtime.ReadMemStats(&before)
				w.plan()
				runtime.ReadMemStats(&after)
				return float64(after.TotalAlloc - before.TotalAlloc)
			}
			if growth := allocated(5000) / allocated(500); growth > 14 {
				t.Errorf("ten times the hosts take %.1f times the memory", growth)
			}
		})
	}
}

func BenchmarkPlanning(b *testing.B) {
	for name, change := range changesAtScale() {
		for _, workers := range []int{500, 5000} {
			b.Run(fmt.Sprint(name, "/", workers), func(b *testing.B) {
				w := change(newWorld(b, 3, workers))
				for b.Loop() {
					w.plan()
				}
			})
		}
	}
}

func changesAtScale() map[string]func(*world) *world {
	return map[string]func(*world) *world{
		"create": func(w *world) *world {
			w.Spec.Site.Proxy.HTTPS = "http://proxy.example:3128"
			return w
		},
		"prune": func(w *world) *world {
			w.converge().Prune = true
			return w
		},
		"upgrade": func(w *world) *world {
			w.converge().setImage(rootfsImage("v1.35.0", "amd64"))
			return w
		},
		"remove": func(w *world) *world {
			w.converge().Spec.Hosts = w.Spec.Hosts[:len(w.Spec.Hosts)/2]
			for i := len(w.Spec.Hosts) + 1; i <= len(w.Hosts); i += 2 {
				w.switchOff(i)
			}
			return w
		},
	}
}
