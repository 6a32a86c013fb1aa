/* The style sheet. Charts use blue and orange, which stay apart for colour-blind readers. */
#include "io/report/sections.h"

static const char *const lines[] = {
    ":root{color-scheme:light dark;--paper:#fff;--card:#f5f7f9;--ink:#1c242c;--quiet:#5a6672;--rule:#dde3e8;",
    "--first:#3674b5;--second:#d9730d;--band:#e3edf7;--good:#17703f;--bad:#b8281e}",
    "@media screen and (prefers-color-scheme:dark){:root{--paper:#14181d;--card:#1d232a;--ink:#e3e8ed;--quiet:#9aa7b3;",
    "--rule:#303943;--first:#68a4e0;--second:#f0a04b;--band:#202f40;--good:#62c98f;--bad:#ff8d82}}",

    "*{box-sizing:border-box}",
    "body{margin:0;background:var(--paper);color:var(--ink);overflow-wrap:anywhere;",
    "font:15px/1.5 system-ui,'Segoe UI',Helvetica,Arial,sans-serif;font-variant-numeric:tabular-nums}",
    "main{max-width:1000px;margin:auto;padding:32px 24px}",
    "h1{font-size:26px;line-height:1.25;margin:0}",
    "h2{font-size:19px;line-height:1.3;margin:0 0 12px}",
    "p{margin:0 0 12px}",
    "b,strong,h1,h2{font-weight:600}",
    "code{font:13px/1.4 ui-monospace,Menlo,Consolas,'Liberation Mono',monospace}",
    "section{margin-top:40px}",
    "small,footer,.note,.facts{color:var(--quiet);font-size:13px}",
    "footer{margin-top:40px;padding-top:12px;border-top:1px solid var(--rule)}",
    ".note{margin:12px 0 0}",
    ".facts{display:flex;flex-wrap:wrap;gap:0 20px;margin:4px 0 0}",
    ".facts b,.note strong{color:var(--ink)}",
    "summary{padding:10px 0;color:var(--first);cursor:pointer}",
    ".good{--tone:var(--good)}.bad{--tone:var(--bad)}.quiet{--tone:var(--quiet)}",
    ".mark{color:var(--tone);font-weight:600;white-space:nowrap}",

    "#verdict{margin-top:20px;padding:18px 20px;background:var(--card);border-left:4px solid var(--tone)}",
    "#verdict h2{color:var(--tone);font-size:21px}",
    "#verdict ul{margin:0;padding:0}",
    "#verdict li{display:grid;grid-template-columns:112px 76px 1fr;padding:2px 0}",

    ".tiles{display:grid;grid-template-columns:repeat(auto-fill,minmax(155px,1fr));gap:10px;margin:0}",
    ".tiles div{padding:12px 16px;background:var(--card);border-radius:6px}",
    ".tiles dd{margin:0;color:var(--quiet);font-size:13px}",
    ".tiles b{display:block;color:var(--ink);font-size:24px}",

    ".rows{width:100%;border-collapse:collapse;table-layout:fixed}",
    ".rows th{color:var(--quiet);font-size:13px;font-weight:400;text-align:left;vertical-align:bottom}",
    ".rows th,.rows td{padding:5px 0 5px 16px}",
    ".rows tr{border-bottom:1px solid var(--rule)}",
    ".rows tr>:first-child{padding-left:0}",
    ".rows small{display:block;font-size:12px}",
    ".rows .number{width:108px;text-align:right;white-space:nowrap}",
    "th.bar{width:30%}th.wide{width:55%}",
    ".bar div{display:flex;align-items:center;gap:8px}",
    ".bar svg{flex:1;min-width:0;height:10px;background:var(--card);border-radius:2px}",
    ".bar span{min-width:70px;text-align:right;white-space:nowrap}",

    ".first{fill:var(--first);color:var(--first)}.second{fill:var(--second);color:var(--second)}",
    ".band{fill:var(--band)}.grid{stroke:var(--rule)}",
    ".line{stroke:currentColor;stroke-width:1.75;stroke-linecap:round}",
    ".small{stroke-width:1;r:1.75px}",
    ".edge{stroke:var(--quiet);stroke-dasharray:3 3;vector-effect:non-scaling-stroke}",
    ".plot{margin-top:20px;padding:0 16px 0 56px}",
    ".plot svg{display:block;width:100%;height:180px;overflow:visible}",
    ".plot text{fill:var(--quiet);font-size:12px}",
    ".plot p{margin:0 0 14px -56px;font-size:13px;font-weight:600}",
    ".plot .across{margin:26px 0 0;color:var(--quiet);font-weight:400;text-align:center}",
    ".histograms{display:grid;grid-template-columns:repeat(auto-fill,minmax(200px,1fr));gap:24px}",
    "figure{display:flex;flex-direction:column;justify-content:flex-end;margin:0}",
    "figure svg{width:100%;height:72px;margin-top:6px;overflow:visible;border-bottom:1px solid var(--quiet);",
    "shape-rendering:crispEdges}",
    "figcaption,.ends{font-size:12px}",
    ".ends{display:flex;justify-content:space-between;margin:2px 0;color:var(--quiet)}",

    /* On a narrow screen a row's cells go under each other, and numbers carry their own labels. */
    "@media screen and (max-width:760px){main{padding:20px 16px}",
    "#verdict{padding:14px}#verdict li{grid-template-columns:112px 1fr;padding:4px 0}",
    "#verdict li>:last-child{grid-column:1/-1}",
    ".rows,.rows tbody{display:block}.rows thead{display:none}",
    ".rows tr{display:flex;flex-wrap:wrap;gap:2px 14px;padding:8px 0}",
    ".rows td{width:100%;padding:0}.rows .number{width:auto;font-size:12px}",
    ".number::before{content:attr(data-label) ' ';color:var(--quiet)}",
    ".histograms{grid-template-columns:repeat(auto-fill,minmax(150px,1fr));gap:20px 16px}}",

    "@media print{figure,tr,.plot,.tiles{break-inside:avoid}h2{break-after:avoid}}",
};

void qn_report_style(qn_page *page) {
    qn_page_add(page, "<style>\n");
    for (int i = 0; i < QN_COUNTOF(lines); i++) qn_page_add(page, "%s\n", lines[i]);
    qn_page_add(page, "</style>\n");
}
