package kubernetes

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"
	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/heddle-io/heddle/bridge"
)

// A stopped container's log goes with its pod, so its beginning is saved first, if that can be done quickly.
const (
	savedLogBytes   = 1 << 20
	savedLogTimeout = 5 * time.Second
)

// Logs reads the pod's log, or once the pod has gone what Stop saved of it.
func (b *Backend) Logs(ctx context.Context, c bridge.Container, offset int64, limit int) ([]byte, error) {
	if err := b.pods.ready(ctx); err != nil {
		return nil, err
	}
	if pods := b.cachedPods(c.Name); len(pods) > 0 {
		data, err := b.readLog(ctx, first(pods), offset, int64(limit))
		if !apierrors.IsNotFound(err) {
			return data, err
		}
	}
	saved, err := os.ReadFile(b.savedLog(c.Name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	saved = saved[min(offset, int64(len(saved))):]
	return saved[:min(limit, len(saved))], err
}

// readLog skips to the offset itself, since Kubernetes can only start from a time or a line.
func (b *Backend) readLog(ctx context.Context, pod *core.Pod, offset, limit int64) ([]byte, error) {
	if state := containerState(pod); state.Running == nil && state.Terminated == nil {
		return nil, nil
	}
	stream, err := b.core.logs(pod, &core.PodLogOptions{Container: containerName, LimitBytes: new(offset + limit)}).Stream(ctx)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	if _, err := io.Copy(io.Discard, io.LimitReader(stream, offset)); err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(stream, limit))
}

func (b *Backend) saveLog(ctx context.Context, pod *core.Pod) {
	ctx, cancel := context.WithTimeout(ctx, savedLogTimeout)
	defer cancel()
	data, err := b.readLog(ctx, pod, 0, savedLogBytes)
	if len(data) > 0 {
		err = renameio.WriteFile(b.savedLog(pod.Labels[containerLabel]), data, 0o600)
	}
	if err != nil {
		b.session.Logger.Debug("a stopped pod's log was not saved", "pod", pod.Name, "error", err)
	}
}

func (b *Backend) savedLog(name string) string { return filepath.Join(b.session.Dir, "logs", name) }
