cat bugs
test ! -s bugs
