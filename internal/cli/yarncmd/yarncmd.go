// Package yarncmd holds the commands that concern YARN: `heddle bridge yarn` and `heddle config import`.
package yarncmd
