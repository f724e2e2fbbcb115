"""The search for identical images and altered copies.

It follows Sivic and Zisserman's Video Google: retrieve by visual words, then verify by geometry.
`scan` reads and hashes the images, `sketch` keeps what the later steps need of each, `spool`
moves that to disk in a large set, `candidates` proposes pairs, `alignment` lays one image over the
other, `agreement` judges whether they are one image, `likeness` tells copies from look-alikes,
and `search` joins the pairs into groups.
"""
