package secret

const ReaderStackBytes = readerStackBytes
