package undo

import (
	"context"
	"fmt"
	"io"
	"regexp"
	"strings"

	"slipway/pkg/node"
	"slipway/pkg/node/process"
)

var (
	nftTable     = regexp.MustCompile(`(?ms)^table (\w+ \S+) \{(.*?)^\}`)
	podTableName = regexp.MustCompile(`^\w+ (kube-proxy|calico.*|cilium.*|flannel-ipv[46]|cni_.*)$`)
	// iptables makes its tables and built-in chains when they are first used, and they stay after their last rule.
	iptablesTable = regexp.MustCompile(`^ip6? (filter|nat|mangle|raw|security)$`)
	idleChain     = regexp.MustCompile(`chain ([A-Z]+) \{\s*type [^;]*; policy accept;\s*\}`)
)

// nftTables has the body of each table in a listing, by family and name.
func nftTables(listing string) map[string]string {
	tables := map[string]string{}
	for _, match := range nftTable.FindAllStringSubmatch(listing, -1) {
		tables[match[1]] = match[2]
	}
	return tables
}

// restoreNFT removes the cluster's own tables, and the empty shells that its use of iptables left.
func restoreNFT(ctx context.Context, chainsBefore, chainsNow string) error {
	var script strings.Builder
	before := nftTables(chainsBefore)
	for table := range nftTables(chainsNow) {
		earlier, existed := before[table]
		if podTableName.MatchString(table) && !existed {
			fmt.Fprintln(&script, "delete table", table)
		}
		if !iptablesTable.MatchString(table) {
			continue
		}
		listing, err := process.Output(ctx, strings.Fields("nft list table "+table)...)
		if err != nil {
			return err
		}
		body := nftTables(listing)[table]
		for _, chain := range idleChain.FindAllStringSubmatch(body, -1) {
			if !strings.Contains(earlier, "chain "+chain[1]+" {") {
				fmt.Fprintln(&script, "delete chain", table, chain[1])
			}
		}
		if !existed && strings.TrimSpace(idleChain.ReplaceAllString(body, "")) == "" {
			fmt.Fprintln(&script, "delete table", table)
		}
	}
	if script.Len() == 0 {
		return nil
	}
	return process.Run(ctx, node.Command{Argv: []string{"nft", "--file", "-"}, Stdin: []byte(script.String())}, io.Discard, io.Discard)
}
