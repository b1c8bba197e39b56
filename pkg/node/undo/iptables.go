package undo

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var (
	podChain = regexp.MustCompile(`^(KUBE-|CNI-|CILIUM_|OLD_CILIUM_|cali-|FLANNEL-)`)
	podSet   = regexp.MustCompile(`^(inet6:)?(KUBE-|kube-router-|cali[46]0|cilium_)`)
	jump     = regexp.MustCompile(` -[jg] (\S+)`)
	setMatch = regexp.MustCompile(` --match-set (\S+)`)
	// podRule matches the rules that these programs put straight into the built-in chains.
	podRule = regexp.MustCompile(`--comment "?(cali:|cilium|flanneld|(?i:kube-router)|` +
		`allow (outbound traffic from pods|inbound traffic to pods|outbound node port traffic on node interface)|` +
		`rule to explicitly ACCEPT traffic that comply to network policies)|` +
		` -[io] (kube-bridge|cni0) | -m ipvs --vdir ORIGINAL --vmethod MASQ `)
)

// table is one table in the output of iptables-save.
type table struct {
	name   string
	chains []string
	// rules are without their "-A ".
	rules []string
}

func parseTables(saved string) (tables []table) {
	for line := range strings.SplitSeq(saved, "\n") {
		if name, ok := strings.CutPrefix(line, "*"); ok {
			tables = append(tables, table{name: name})
		} else if len(tables) == 0 {
			continue
		}
		current := &tables[len(tables)-1]
		if declaration, ok := strings.CutPrefix(line, ":"); ok {
			current.chains = append(current.chains, firstWord(declaration))
		} else if rule, ok := strings.CutPrefix(line, "-A "); ok {
			current.rules = append(current.rules, rule)
		}
	}
	return tables
}

func firstWord(text string) string {
	word, _, _ := strings.Cut(text, " ")
	return word
}

// cleanup is the input for iptables-restore --noflush that removes the cluster's chains and rules that are new since before.
func cleanup(before, now string, setsBefore []string) string {
	var script strings.Builder
	known := map[string]bool{}
	for _, t := range parseTables(before) {
		for _, item := range slices.Concat(t.chains, t.rules) {
			known[t.name+" "+item] = true
		}
	}
	for _, t := range parseTables(now) {
		doomed := func(chain string) bool { return podChain.MatchString(chain) && !known[t.name+" "+chain] }
		var commands []string
		for _, rule := range t.rules {
			if !doomed(firstWord(rule)) && !known[t.name+" "+rule] && (podRule.MatchString(rule) || refers(rule, jump, doomed) ||
				refers(rule, setMatch, func(set string) bool { return podSet.MatchString(set) && !slices.Contains(setsBefore, set) })) {
				commands = append(commands, "-D "+rule)
			}
		}
		for _, verb := range []string{"-F ", "-X "} {
			for _, chain := range t.chains {
				if doomed(chain) {
					commands = append(commands, verb+chain)
				}
			}
		}
		if len(commands) > 0 {
			fmt.Fprintf(&script, "*%s\n%s\nCOMMIT\n", t.name, strings.Join(commands, "\n"))
		}
	}
	return script.String()
}

var comment = regexp.MustCompile(`--comment "(\\.|[^"\\])*"`)

func refers(rule string, reference *regexp.Regexp, doomed func(string) bool) bool {
	matches := reference.FindAllStringSubmatch(comment.ReplaceAllString(rule, ""), -1)
	return slices.ContainsFunc(matches, func(match []string) bool { return doomed(match[1]) })
}
