package undo

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"time"

	"github.com/vishvananda/netlink"

	"slipway/pkg/node"
	"slipway/pkg/node/process"
)

// firewall is a host's packet filter.
type firewall struct {
	// Saved is the output of each variant of iptables-save, by the start of its name.
	Saved map[string]string `json:"saved"`
	// Chains is the output of `nft list chains`.
	Chains string   `json:"chains"`
	Sets   []string `json:"sets"`
}

func installed(program string) bool { return process.Find(program, process.Path) != "" }

// iptablesVariants lists both back ends, because a pod's iptables may not use the same one as the host's.
func iptablesVariants() (variants []string) {
	for program, legacyTables := range map[string]string{"iptables": "ip_tables_names", "ip6tables": "ip6_tables_names"} {
		// Asking the legacy back end would load it.
		inUse, _ := os.ReadFile("/proc/net/" + legacyTables)
		nft, legacy := installed(program+"-nft-save"), installed(program+"-legacy-save")
		if nft {
			variants = append(variants, program+"-nft")
		}
		if legacy && len(inUse) > 0 {
			variants = append(variants, program+"-legacy")
		}
		if !nft && !legacy && installed(program+"-save") {
			variants = append(variants, program)
		}
	}
	return variants
}

// readFirewall leaves out each part that the kernel lacks, which is when listing it fails.
func readFirewall(ctx context.Context) (firewall, error) {
	f := firewall{Saved: map[string]string{}}
	for _, variant := range iptablesVariants() {
		if saved, err := process.Output(ctx, variant+"-save"); err == nil {
			f.Saved[variant] = saved
		}
	}
	f.Chains, _ = process.Output(ctx, "nft", "list", "chains")
	sets, _ := netlink.IpsetListAll()
	for _, set := range sets {
		f.Sets = append(f.Sets, set.SetName)
	}
	return f, ctx.Err()
}

func (before firewall) restore(ctx context.Context) error {
	now, err := readFirewall(ctx)
	if err != nil {
		return err
	}
	for variant, saved := range now.Saved {
		if script := cleanup(before.Saved[variant], saved, before.Sets); script != "" {
			command := node.Command{Argv: []string{variant + "-restore", "--noflush", "--wait"}, Stdin: []byte(script)}
			err = errors.Join(err, process.Run(ctx, command, io.Discard, io.Discard))
		}
	}
	err = errors.Join(err, restoreNFT(ctx, before.Chains, now.Chains))
	// Without iptables on the host the rules that use the sets stay, and so must they.
	for _, set := range now.Sets {
		if len(now.Saved) > 0 && podSet.MatchString(set) && !slices.Contains(before.Sets, set) {
			err = errors.Join(err, destroySet(ctx, set))
		}
	}
	return err
}

// destroySet waits a little, because the kernel frees the rules that used a set in the background.
func destroySet(ctx context.Context, set string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_ = process.Await(ctx, func() bool { err = removed("ipset "+set, netlink.IpsetDestroy(set)); return err == nil })
	return err
}
