package ledger

import (
	"fmt"
	"maps"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"

	"slipway/pkg/node/disk"
)

const hostsMark = " # slipway"

var hostName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]*$`)

// SetHosts replaces Slipway's lines in /etc/hosts. They are marked rather than entered in the ledger,
// so that undoing them keeps what others have changed since.
func (l *Ledger) SetHosts(entries map[string]string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	path := l.root.Path("/etc/hosts")
	before, err := os.ReadFile(path)
	if disk.IgnoreMissing(err) != nil {
		return err
	}
	after, err := withHosts(string(before), entries)
	if err != nil || after == string(before) {
		return err
	}
	return disk.Overwrite(path, []byte(after))
}

// withHosts puts the entries first, where they win over any stale line for the same name.
func withHosts(text string, entries map[string]string) (string, error) {
	var result strings.Builder
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		ip, err := netip.ParseAddr(entries[name])
		if err != nil || ip.Zone() != "" || !hostName.MatchString(name) {
			return "", fmt.Errorf("%q and %q are not a host name and an IP address for /etc/hosts", name, entries[name])
		}
		fmt.Fprintf(&result, "%s %s%s\n", ip, name, hostsMark)
	}
	for line := range strings.Lines(text) {
		if !strings.HasSuffix(line, hostsMark+"\n") {
			result.WriteString(line)
		}
	}
	return result.String(), nil
}
