package archive

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"go.podman.io/image/v5/copy"
	"go.podman.io/image/v5/directory"
	"go.podman.io/image/v5/docker/reference"
	"go.podman.io/image/v5/image"
	"go.podman.io/image/v5/signature"
	"go.podman.io/image/v5/signature/signer"
	"go.podman.io/image/v5/types"
	"go.podman.io/storage"
)

const (
	// identity keeps the signature of an ordinary image from passing for a bundle's.
	identity      = "slipway.invalid/bundle:v1"
	signatureFile = "signature-1"
	sealKeyPrefix = "slipway-bundle-seal-"
)

// withImage presents the seal as what containers/image can sign: an empty image whose manifest has the contents' digest.
func (s seal) withImage(policy signature.PolicyRequirement, use func(dir string, ref types.ImageReference, checker *signature.PolicyContext) error) error {
	config := []byte("{}")
	raw, err := json.Marshal(v1.Manifest{
		Versioned:   specs.Versioned{SchemaVersion: 2},
		MediaType:   v1.MediaTypeImageManifest,
		Config:      v1.Descriptor{MediaType: v1.MediaTypeImageConfig, Digest: digest.FromBytes(config), Size: int64(len(config))},
		Layers:      []v1.Descriptor{},
		Annotations: map[string]string{"slipway.bundle.contents": digest.FromBytes(s.Contents).String()},
	})
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "slipway-seal-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	for name, content := range map[string][]byte{"manifest.json": raw, digest.FromBytes(config).Encoded(): config, signatureFile: s.Signature} {
		if content != nil {
			err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), content, 0o600))
		}
	}
	if err != nil {
		return err
	}
	ref, err := directory.NewReference(dir)
	if err != nil {
		return err
	}
	checker, err := signature.NewPolicyContext(&signature.Policy{Default: signature.PolicyRequirements{policy}})
	if err != nil {
		return err
	}
	return errors.Join(use(dir, ref, checker), checker.Destroy())
}

func (s *seal) sign(ctx context.Context, by *signer.Signer) error {
	name, err := reference.ParseNamed(identity)
	if err != nil {
		return err
	}
	return s.withImage(signature.NewPRInsecureAcceptAnything(), func(dir string, unsigned types.ImageReference, checker *signature.PolicyContext) error {
		signed, err := directory.NewReference(filepath.Join(dir, "signed"))
		if err != nil {
			return err
		}
		if _, err := copy.Image(ctx, checker, signed, unsigned, &copy.Options{
			Signers: []*signer.Signer{by}, SignIdentity: name, PreserveDigests: true, DestinationCtx: &types.SystemContext{BlobInfoCacheDir: dir},
		}); err != nil {
			return err
		}
		s.Signature, err = os.ReadFile(filepath.Join(dir, "signed", signatureFile))
		return err
	})
}

func (s seal) verify(ctx context.Context, publicKey string) error {
	key, err := os.ReadFile(publicKey)
	if err != nil {
		return fmt.Errorf("read the public key: %w", err)
	}
	if s.Signature == nil {
		return errors.New("the bundle is not signed: make it with --sign-key")
	}
	name, err := signature.NewPRMExactReference(identity)
	if err != nil {
		return err
	}
	policy, err := signature.NewPRSigstoreSignedKeyData(key, name)
	if err != nil {
		return err
	}
	return s.withImage(policy, func(_ string, ref types.ImageReference, checker *signature.PolicyContext) error {
		source, err := ref.NewImageSource(ctx, nil)
		if err != nil {
			return err
		}
		defer source.Close()
		if _, err := checker.IsRunningImageAllowed(ctx, image.UnparsedInstance(source, nil)); err != nil {
			return fmt.Errorf("the bundle was altered, or not signed by %s: %w", publicKey, err)
		}
		return nil
	})
}

func sealKey(s seal) string { return sealKeyPrefix + digest.FromBytes(s.Signature).Encoded() }

func isSealKey(key string) bool { return strings.HasPrefix(key, sealKeyPrefix) }

// Vouches reports whether the image with that ID came into store, under that full name, in a bundle that publicKey signed.
// An empty name accepts any.
func Vouches(ctx context.Context, store storage.Store, id, name, publicKey string) bool {
	keys, err := store.ListImageBigData(id)
	return err == nil && slices.ContainsFunc(keys, func(key string) bool {
		if !isSealKey(key) {
			return false
		}
		var s seal
		var contents Contents
		kept, err := store.ImageBigData(id, key)
		return err == nil && json.Unmarshal(kept, &s) == nil && json.Unmarshal(s.Contents, &contents) == nil &&
			slices.ContainsFunc(contents.Names, func(n Name) bool { return (name == "" || n.Name == name) && slices.Contains(n.IDs, id) }) &&
			s.verify(ctx, publicKey) == nil
	})
}
