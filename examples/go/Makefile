build/libwords.so: words.go entry.go go.mod
	go build -buildvcs=false -buildmode=c-shared -o $@ .
