// Package node talks to slipway-node, the helper that Slipway runs on each host.
//
// A Client dials when it is first used. After a lost connection it dials again, takes its lock again
// and repeats the call, unless the call says that it is not repeated. Its subpackages are the host's side.
package node

import (
	"context"
	"crypto/rand"
	"io/fs"
	"net/netip"
	"time"
)

// Dir is the helper's own folder on a host.
const Dir = "/var/lib/slipway"

// Client can read and change one host. It is safe for concurrent use.
type Client struct {
	*Reader
	token string
}

// Option adjusts a Client.
type Option func(*link)

// WithReconnectWindow sets how long a lost host is dialled before it counts as unreachable. The default is 45 s.
func WithReconnectWindow(window time.Duration) Option { return func(l *link) { l.window = window } }

// WithStallTimeout sets how long a connection may be silent before it counts as lost. The default is 10 s.
func WithStallTimeout(silence time.Duration) Option { return func(l *link) { l.silence = silence } }

// NewClient makes a client, without dialling yet.
func NewClient(dial Dialer, options ...Option) *Client {
	l := &link{dial: dial, window: 45 * time.Second, silence: 10 * time.Second}
	l.life, l.end = context.WithCancel(context.Background())
	for _, option := range options {
		option(l)
	}
	return &Client{Reader: &Reader{l}, token: rand.Text()}
}

// Lock takes the host's lock until Close, or fails with a *LockedError. The holder is a name for people.
func (c *Client) Lock(ctx context.Context, holder string) error {
	request := LockRequest{Holder{holder, time.Now()}, c.token}
	if err := do(ctx, c.link, OpLock, request); err != nil {
		return err
	}
	c.link.mu.Lock()
	defer c.link.mu.Unlock()
	c.link.lock = &request
	return nil
}

// Claim marks a host as belonging to a cluster.
type Claim struct {
	Cluster string `json:"cluster"`
	UID     string `json:"uid"`
	Role    string `json:"role"`
	// Paths are treated like Kubernetes's own folders: Release removes whatever appears in them from now on.
	Paths []string `json:"paths,omitempty"`
	// Adopted says that the Kubernetes node already on the host is the cluster's, for Release to remove.
	Adopted bool `json:"adopted,omitempty"`
}

// Claim marks the host, and the first time records what Release must bring it back to.
// It refuses a host that is claimed with another UID.
func (c *Client) Claim(ctx context.Context, claim Claim) error {
	return do(ctx, c.link, OpClaim, claim)
}

// File is a small file or, with Link, a symbolic link.
type File struct {
	Path string `json:"path"`
	Data []byte `json:"data,omitempty"`
	Link string `json:"link,omitempty"`
	// Mode is 0600 unless set.
	Mode fs.FileMode `json:"mode,omitempty"`
	// Owner also owns the folders that have to be made.
	Owner Owner `json:"owner"`
}

// WriteFiles writes each file atomically and durably, and returns the paths that changed.
// What it creates or replaces enters the ledger, for RemoveFiles and Release to undo.
func (c *Client) WriteFiles(ctx context.Context, files ...File) ([]string, error) {
	return call(ctx, c.link, OpWriteFiles, files)
}

// Symlink makes path a link to target, through the ledger.
func (c *Client) Symlink(ctx context.Context, target, path string) error {
	_, err := c.WriteFiles(ctx, File{Path: path, Link: target})
	return err
}

// RemoveFiles brings each path back to what it was before it entered the ledger. Other paths are left alone.
func (c *Client) RemoveFiles(ctx context.Context, paths ...string) error {
	return do(ctx, c.link, OpRemoveFiles, paths)
}

// Preserve enters in the ledger files that something else is about to change or create.
// If a path does not exist, whatever is later found there, even a folder, counts as Slipway's.
// A folder that exists is left out: name it in the Claim instead.
func (c *Client) Preserve(ctx context.Context, paths ...string) error {
	return do(ctx, c.link, OpPreserve, paths)
}

// SetAside moves what is at path out of the way until Release, which removes whatever took its place.
func (c *Client) SetAside(ctx context.Context, path string) error {
	return do(ctx, c.link, OpSetAside, path)
}

// SetHostsEntries makes Slipway's own lines in /etc/hosts exactly these, from name to IP address.
func (c *Client) SetHostsEntries(ctx context.Context, entries map[string]string) error {
	return do(ctx, c.link, OpSetHosts, entries)
}

// InstallSelf copies the running helper to path, through the ledger, and says whether that changed it.
func (c *Client) InstallSelf(ctx context.Context, path string) (bool, error) {
	return call(ctx, c.link, OpInstallSelf, path)
}

// StopPods stops the kubelet and every pod, and unmounts their volumes. It fails if one stays mounted.
func (c *Client) StopPods(ctx context.Context) error { return do(ctx, c.link, OpStopPods, None{}) }

// Release says how to give a host back.
type Release struct {
	// KeepBlobs leaves the blob store, so that the next install sends nothing.
	KeepBlobs bool `json:"keepBlobs,omitempty"`
	// Paths are removed too, but for what the Claim saw in them.
	Paths []string `json:"paths,omitempty"`
	// Ranges are the cluster's pod and service networks. Routes into them that are new since the Claim are removed.
	Ranges []netip.Prefix `json:"ranges,omitempty"`
}

// Release undoes all that was done since Claim, from any state. On a host without a claim it touches
// nothing but what Slipway itself wrote.
func (c *Client) Release(ctx context.Context, release Release) error {
	return do(ctx, c.link, OpRelease, release)
}
