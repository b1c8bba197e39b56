package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"helm.sh/helm/v3/pkg/release"
	"helm.sh/helm/v3/pkg/storage/driver"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Release names a Helm release.
type Release struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

func (r Release) String() string { return "release " + r.Namespace + "/" + r.Name }

var revisionName = regexp.MustCompile(`^sh\.helm\.release\.v1\.(.+)\.v\d+$`)

// Release tells whether the object is a revision of a Helm release, and of which.
func (o Object) Release() (Release, bool) {
	match := revisionName.FindStringSubmatch(o.Name)
	if match == nil || o.Kind() != "secrets" {
		return Release{}, false
	}
	return Release{o.Namespace, match[1]}, true
}

func (r Release) selector() metav1.ListOptions {
	return metav1.ListOptions{LabelSelector: "owner=helm,name=" + r.Name}
}

// Installed reports whether Helm knows the release.
func (c *Client) Installed(ctx context.Context, r Release) (bool, error) {
	secrets := Object{Version: "v1", Resource: "secrets"}
	list, err := c.metadata.Resource(secrets.resource()).Namespace(r.Namespace).List(ctx, r.selector())
	return err == nil && len(list.Items) > 0, err
}

// history returns a release's revisions, oldest first.
func (c *Client) history(r Release) ([]*release.Release, error) {
	revisions, err := driver.NewSecrets(c.typed.CoreV1().Secrets(r.Namespace)).Query(map[string]string{"owner": "helm", "name": r.Name})
	if errors.Is(err, driver.ErrReleaseNotFound) {
		return nil, nil
	}
	slices.SortFunc(revisions, func(a, b *release.Release) int { return cmp.Compare(a.Version, b.Version) })
	return revisions, err
}

// ReleaseObjects lists the objects of a release's latest revision.
func (c *Client) ReleaseObjects(ctx context.Context, r Release) (declared []Declared, err error) {
	err = c.retry(ctx, func(context.Context) error {
		revisions, err := c.history(r)
		if len(revisions) > 0 {
			declared, err = c.Declare(revisions[len(revisions)-1].Manifest, r.Namespace)
		}
		return err
	})
	return declared, err
}

// Recreate makes an object of a release again, as Helm made it.
func (c *Client) Recreate(ctx context.Context, r Release, d Declared) error {
	content := d.content.DeepCopy()
	content.SetLabels(labels.Merge(content.GetLabels(), labels.Set{"app.kubernetes.io/managed-by": "Helm"}))
	content.SetAnnotations(labels.Merge(content.GetAnnotations(), labels.Set{"meta.helm.sh/release-name": r.Name, "meta.helm.sh/release-namespace": r.Namespace}))
	return c.retry(ctx, func(ctx context.Context) error {
		_, err := c.dynamic.Resource(d.resource()).Namespace(d.Namespace).Create(ctx, content, metav1.CreateOptions{FieldManager: "helm"})
		return ignoreExists(err)
	})
}

// ClearUnfinished drops a latest revision that would make Helm refuse another try: one that is
// pending, or a first one that failed. Helm takes its objects over again.
func (c *Client) ClearUnfinished(ctx context.Context, r Release) error {
	return c.retry(ctx, func(ctx context.Context) error {
		revisions, err := c.history(r)
		if len(revisions) == 0 {
			return err
		}
		last := revisions[len(revisions)-1]
		if !last.Info.Status.IsPending() && (last.Info.Status != release.StatusFailed || len(revisions) > 1) {
			return nil
		}
		name := fmt.Sprintf("sh.helm.release.v1.%s.v%d", r.Name, last.Version)
		return ignoreNotFound(c.typed.CoreV1().Secrets(r.Namespace).Delete(ctx, name, metav1.DeleteOptions{}))
	})
}

// ForgetRelease removes a release's history.
func (c *Client) ForgetRelease(ctx context.Context, r Release) error {
	return c.retry(ctx, func(ctx context.Context) error {
		return c.typed.CoreV1().Secrets(r.Namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, r.selector())
	})
}
