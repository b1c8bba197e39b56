package undo

import (
	"flag"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestCleanupRemovesOnlyTheClustersNewRules(t *testing.T) {
	const theirs, ours = true, false
	rules := map[string]bool{
		`INPUT -p tcp -m tcp --dport 22 -j ACCEPT`:                          theirs,
		`INPUT -m comment --comment "was \" -j KUBE-A once" -j DROP`:        theirs,
		`FORWARD -i docker0 -j DOCKER`:                                      theirs,
		`INPUT -m set --match-set blocked src -j DROP`:                      theirs,
		`INPUT -m comment --comment "kubernetes service portals" -j KUBE-A`: ours,
		`FORWARD -g cali-FORWARD`:                                           ours,
		`FORWARD -m set --match-set kube-router-pod-subnets src -j ACCEPT`:  ours,
		`FORWARD -o kube-bridge -j ACCEPT`:                                  ours,
	}
	names := slices.Sorted(maps.Keys(rules))
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		before, now := "*filter\n:INPUT ACCEPT [0:0]\n", "# heading\n*filter\n:INPUT ACCEPT [0:0]\n:DOCKER - [0:0]\n:KUBE-A - [0:0]\n:cali-FORWARD - [0:0]\n"
		want := "*filter\n"
		for _, rule := range rapid.Permutation(names).Draw(t, "rules") {
			now += "-A " + rule + "\n"
			if rapid.Bool().Draw(t, "was there") {
				before += "-A " + rule + "\n"
			} else if rules[rule] == ours {
				want += "-D " + rule + "\n"
			}
		}
		want += "-F KUBE-A\n-F cali-FORWARD\n-X KUBE-A\n-X cali-FORWARD\nCOMMIT\n"
		if got := cleanup(before, now, nil); got != want {
			t.Fatalf("got:\n%s\nwant:\n%s", got, want)
		}
		if got := cleanup(now, now, nil); got != "" {
			t.Fatalf("with nothing new, got:\n%s", got)
		}
	})
}
