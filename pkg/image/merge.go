package image

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	"slipway/pkg/contract"
)

// Merge builds one image from several, for one platform. Files, labels and variables of later
// images win, commands are run in order, and the result is a rootfs if any of them is.
// Of options, Context, Files and SaveImages do not count.
func (s *Store) Merge(ctx context.Context, refs []string, options BuildOptions) (string, error) {
	platforms, err := parsePlatforms(options.Platforms)
	if err != nil {
		return "", err
	}
	if len(platforms) > 1 {
		return "", fmt.Errorf("merge makes one platform at a time, not %s: join the results with `slipway manifest create`", strings.Join(options.Platforms, " and "))
	}
	kubefile := []byte("FROM scratch\n")
	merged := contract.Image{Labels: map[string]string{}, Env: map[string]string{}, Entrypoint: []string{}, Cmd: []string{}}
	rootfs := false
	for _, ref := range refs {
		img, err := s.trusted(ctx, ref, platforms[0].Architecture)
		if err != nil {
			return "", err
		}
		part, err := s.describe(ref, img.ID())
		if err != nil {
			return "", err
		}
		if part.Arch != platforms[0].Architecture {
			return "", fmt.Errorf("%s is for %s, not %s: choose the platform with --platform", ref, part.Arch, platforms[0].Architecture)
		}
		if img.TopLayer() != "" {
			kubefile = fmt.Appendf(kubefile, "COPY --from=%s / /\n", img.ID())
		}
		maps.Copy(merged.Labels, part.Labels)
		maps.Copy(merged.Env, part.Env)
		merged.Entrypoint, merged.Cmd = append(merged.Entrypoint, part.Entrypoint...), append(merged.Cmd, part.Cmd...)
		rootfs = rootfs || part.Type() == contract.Rootfs
	}
	if rootfs {
		merged.Labels["sealos.io.type"] = string(contract.Rootfs)
	}
	entrypoint, _ := json.Marshal(merged.Entrypoint) // strings always marshal
	cmd, _ := json.Marshal(merged.Cmd)
	file, err := s.tempKubefile(fmt.Appendf(kubefile, "ENTRYPOINT %s\nCMD %s\n", entrypoint, cmd))
	if err != nil {
		return "", err
	}
	if options.Context, err = s.TempDir(); err != nil {
		return "", err
	}
	options.Files, options.SaveImages = []string{file}, false
	maps.Copy(merged.Labels, options.Labels)
	maps.Copy(merged.Env, options.Env)
	maps.Copy(merged.Env, envMap(options.Buildah.Envs))
	options.Labels, options.Env = merged.Labels, merged.Env
	return s.Build(ctx, options)
}
