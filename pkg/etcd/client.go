// Package etcd manages the members and snapshots of a cluster's etcd.
package etcd

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"slipway/pkg/await"
	"slipway/pkg/pki"
)

// The ports of a stacked etcd.
const (
	ClientPort = 2379
	PeerPort   = 2380
)

// requestTimeout bounds one request, which would otherwise wait for a quorum for ever.
const requestTimeout = 3 * time.Second

// Member is one etcd server. One that was added but never started has no name.
type Member struct {
	Name    string `json:"name"`
	PeerURL string `json:"peerURL"`
	Learner bool   `json:"learner,omitempty"`

	id uint64
}

// MemberAt is the member that a master runs.
func MemberAt(name string, address netip.Addr) Member {
	return Member{Name: name, PeerURL: "https://" + netip.AddrPortFrom(address, PeerPort).String()}
}

// InitialCluster is the list of members as etcd's flag of that name takes it.
func InitialCluster(members []Member) string {
	var pairs []string
	for _, m := range members {
		pairs = append(pairs, m.Name+"="+m.PeerURL)
	}
	slices.Sort(pairs)
	return strings.Join(pairs, ",")
}

// Client talks to one member.
type Client struct {
	etcd     *clientv3.Client
	patience time.Duration
}

// Connect makes a client whose connections come from dial. Patience bounds every wait.
func Connect(authority pki.Pair, dial func(context.Context) (net.Conn, error), patience time.Duration) (*Client, error) {
	pair, err := authority.IssueClient("slipway", "slipway", 7*24*time.Hour)
	if err != nil {
		return nil, err
	}
	identity, err := pair.TLS()
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(authority.Cert))
	client, err := clientv3.New(clientv3.Config{
		// Every member's certificate has this name.
		Endpoints: []string{fmt.Sprintf("https://localhost:%d", ClientPort)},
		TLS:       &tls.Config{Certificates: []tls.Certificate{identity}, RootCAs: roots, MinVersion: tls.VersionTLS12},
		Logger:    zap.NewNop(),
		DialOptions: []grpc.DialOption{
			grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return dial(ctx) }),
			grpc.WithConnectParams(grpc.ConnectParams{
				Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.2, MaxDelay: time.Second},
				MinConnectTimeout: requestTimeout,
			}),
		},
	})
	return &Client{client, patience}, err
}

// Close ends the connection.
func (c *Client) Close() error { return c.etcd.Close() }

// Healthy asks once whether the member is part of a quorum.
func (c *Client) Healthy(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if _, err := c.etcd.Get(ctx, "health"); err != nil {
		return fmt.Errorf("etcd does not answer, or has no quorum: %w", err)
	}
	return nil
}

// AwaitHealthy waits until the member is part of a quorum.
func (c *Client) AwaitHealthy(ctx context.Context) error {
	return await.Success(ctx, c.patience, c.Healthy)
}

// Members lists the members.
func (c *Client) Members(ctx context.Context) ([]Member, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	list, err := c.etcd.MemberList(ctx)
	if err != nil {
		return nil, err
	}
	var members []Member
	for _, m := range list.Members {
		members = append(members, Member{Name: m.Name, PeerURL: m.PeerURLs[0], Learner: m.IsLearner, id: m.ID})
	}
	return members, nil
}

// change repeats edit until it succeeds. Its argument is the member at peerURL, or nil.
// etcd refuses a change for some seconds after the last, and while it would risk the quorum.
func (c *Client) change(ctx context.Context, peerURL string, edit func(context.Context, *Member) error) error {
	return await.Success(ctx, c.patience, func(ctx context.Context) error {
		members, err := c.Members(ctx)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		if i := slices.IndexFunc(members, func(m Member) bool { return m.PeerURL == peerURL }); i >= 0 {
			return edit(ctx, &members[i])
		}
		return edit(ctx, nil)
	})
}

// AddLearner makes room for a member, and returns all members as it must be told of them.
func (c *Client) AddLearner(ctx context.Context, learner Member) (members []Member, err error) {
	err = c.change(ctx, learner.PeerURL, func(ctx context.Context, known *Member) (err error) {
		if known == nil {
			if _, err := c.etcd.MemberAddAsLearner(ctx, []string{learner.PeerURL}); err != nil {
				return err
			}
		}
		members, err = c.Members(ctx)
		return err
	})
	for i, m := range members {
		if m.PeerURL == learner.PeerURL {
			members[i].Name = learner.Name
		} else if m.Name == "" {
			members[i].Name = fmt.Sprintf("unstarted-%x", m.id)
		}
	}
	return members, err
}

// Promote gives a learner its vote, once it has caught up.
func (c *Client) Promote(ctx context.Context, learner Member) error {
	return c.change(ctx, learner.PeerURL, func(ctx context.Context, known *Member) (err error) {
		if known == nil {
			return await.Final(fmt.Errorf("etcd has no member at %s", learner.PeerURL))
		}
		if known.Learner {
			_, err = c.etcd.MemberPromote(ctx, known.id)
		}
		return err
	})
}

// Remove takes a member out, if it is one.
func (c *Client) Remove(ctx context.Context, member Member) error {
	return c.change(ctx, member.PeerURL, func(ctx context.Context, known *Member) (err error) {
		if known != nil {
			_, err = c.etcd.MemberRemove(ctx, known.id)
		}
		return err
	})
}
