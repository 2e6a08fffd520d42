package session

import (
	"time"

	"github.com/schollz/progressbar/v3"
)

// Progress starts a progress bar on standard error; a total of -1 is unknown. The bar shows only on a
// terminal, and Finish clears it.
func (s *Session) Progress(description string, total int64) *progressbar.ProgressBar {
	return progressbar.NewOptions64(total,
		progressbar.OptionSetWriter(s.Stderr),
		progressbar.OptionSetVisibility(isTerminal(s.Stderr)),
		progressbar.OptionSetDescription(Safe(description)),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionShowCount(),
		progressbar.OptionClearOnFinish(),
	)
}
