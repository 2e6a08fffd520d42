package worker

// LimitWaitingHeartbeats makes the subscription drop heartbeats beyond so many bytes.
func (w *Worker) LimitWaitingHeartbeats(bytes int) error {
	w.heartbeats.mu.Lock()
	defer w.heartbeats.mu.Unlock()
	return w.heartbeats.sub.SetPendingLimits(maxWaitingHeartbeats, bytes)
}
