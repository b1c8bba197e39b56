// Package kube asks and changes a cluster through its API.
package kube

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"slipway/pkg/await"
	"slipway/pkg/pki"
)

// manager is Slipway's name in the cluster: its user, and the owner of the fields that it sets.
const manager = "slipway"

// Client reaches the API. Its methods that change or wait try again after a passing fault.
type Client struct {
	typed    kubernetes.Interface
	dynamic  dynamic.Interface
	metadata metadata.Interface
	kinds    *restmapper.DeferredDiscoveryRESTMapper
	// patience bounds every wait.
	patience time.Duration
}

// Connect makes an administrator's client, whose connections come from dial.
func Connect(authority pki.Pair, dial func(context.Context) (net.Conn, error), patience time.Duration) (*Client, error) {
	admin, err := authority.IssueClient(manager, "system:masters", 7*24*time.Hour)
	if err != nil {
		return nil, err
	}
	config := &rest.Config{
		// Every API server's certificate has this name.
		Host:            "https://kubernetes",
		TLSClientConfig: rest.TLSClientConfig{CAData: []byte(authority.Cert), CertData: []byte(admin.Cert), KeyData: []byte(admin.Key)},
		Dial:            func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
		Proxy:           noProxy,
		QPS:             500, Burst: 1000, Timeout: 15 * time.Second,
		UserAgent: manager, WarningHandler: rest.NoWarnings{},
	}
	transport, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	typed, err1 := kubernetes.NewForConfigAndClient(config, transport)
	untyped, err2 := dynamic.NewForConfigAndClient(config, transport)
	meta, err3 := metadata.NewForConfigAndClient(config, transport)
	if err := errors.Join(err1, err2, err3); err != nil {
		return nil, err
	}
	kinds := restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(typed.Discovery()))
	return &Client{typed, untyped, meta, kinds, patience}, nil
}

func noProxy(*http.Request) (*url.URL, error) { return nil, nil }

// Kubeconfig writes a kubeconfig with one context.
func Kubeconfig(name, server, authority string, user *api.AuthInfo) ([]byte, error) {
	return clientcmd.Write(api.Config{
		Clusters:       map[string]*api.Cluster{name: {Server: server, CertificateAuthorityData: []byte(authority)}},
		AuthInfos:      map[string]*api.AuthInfo{name: user},
		Contexts:       map[string]*api.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
}

// Ready asks the API server once whether it is ready.
func (c *Client) Ready(ctx context.Context) error {
	body, err := c.typed.Discovery().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).DoRaw(ctx)
	if failed := failedCheck.FindAll(body, -1); err != nil && len(failed) > 0 {
		return fmt.Errorf("the API server is not ready: %s", bytes.Join(failed, []byte(", ")))
	}
	return err
}

var failedCheck = regexp.MustCompile(`\[-\]\S+ failed`)

// AwaitReady waits for the API server.
func (c *Client) AwaitReady(ctx context.Context) error {
	return await.Success(ctx, c.patience, c.Ready)
}

// AwaitControllers waits until pods can be created in the default namespace.
func (c *Client) AwaitControllers(ctx context.Context) error {
	return c.retry(ctx, func(ctx context.Context) error {
		if _, err := c.typed.CoreV1().ServiceAccounts("default").Get(ctx, "default", metav1.GetOptions{}); err != nil {
			return fmt.Errorf("the controller manager has not started its work: %w", err)
		}
		return nil
	})
}

// retry repeats try until it succeeds, unless the API finds the request itself wrong.
func (c *Client) retry(ctx context.Context, try func(context.Context) error) error {
	return await.Success(ctx, c.patience, func(ctx context.Context) error {
		err := try(ctx)
		if apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
			return await.Final(err)
		}
		return err
	})
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func ignoreExists(err error) error {
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}
